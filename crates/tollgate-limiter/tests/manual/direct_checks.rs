//! The section on work that is not HTTP.

use std::{array, net::IpAddr, time::Duration};

use redis_servers::Server;
use tollgate_limiter::{Engine, RuleHandle, Standing};

use crate::{ONE_AN_HOUR, TestResult, hello, limiter, request, statuses, wait_until};

fn refusals<const N: usize>(rule: &RuleHandle, name: &str) -> [bool; N] {
    array::from_fn(|_| rule.check(name).blocking().refused)
}

#[derive(Debug)]
struct TooSoon(Option<Duration>);

async fn send_email(emails: &RuleHandle) -> Result<(), TooSoon> {
    let standing = emails.check("ann").await;
    if standing.refused {
        return Err(TooSoon(standing.wait()));
    }
    Ok(())
}

#[tokio::test]
async fn the_eleventh_email_is_too_soon() -> TestResult {
    let emails = RuleHandle::from_rates(["10/min", "100/h"])?;
    for _ in 0..10 {
        send_email(&emails).await.unwrap();
    }
    let TooSoon(wait) = send_email(&emails).await.unwrap_err();
    assert!(wait.is_some_and(|wait| !wait.is_zero() && wait <= Duration::from_secs(60)));
    assert!(!emails.check("bob").await.refused);
    Ok(())
}

#[test]
fn spending_is_all_or_nothing_and_looking_is_free_with_no_runtime() -> TestResult {
    let emails = RuleHandle::from_rates(["10/h", "12/d"])?;
    let standing: Standing = emails.spend("ann", 9).blocking();
    assert_eq!((standing.refused, standing.wait()), (false, None));
    assert!(emails.spend("ann", 3).blocking().refused);
    for _ in 0..3 {
        assert!(!emails.look("ann").blocking().refused);
    }
    assert_eq!(refusals(&emails, "ann"), [false, true]);
    assert!(emails.look("ann").blocking().refused);

    let too_large = emails.spend("bob", 11).blocking();
    assert_eq!((too_large.refused, too_large.wait()), (true, None));
    Ok(())
}

#[test]
fn an_address_is_subject_to_the_allow_list_the_prefix_and_bans() -> TestResult {
    let limiter = limiter(&format!(
        "clients = {{ allow = '198.51.100.1', ipv6_prefix = 64 }}\nban.after = '1/h'
        {ONE_AN_HOUR}[[rule]]\nname = 'other'\nlimit = '100/h'"
    ))?;
    let (emails, other) = (limiter.rule("emails")?, limiter.rule("other")?);
    let is_refused = |rule: &RuleHandle, address: &str| {
        rule.check(address.parse::<IpAddr>().unwrap()).blocking().refused
    };
    assert_eq!(["198.51.100.1"; 2].map(|address| is_refused(&emails, address)), [false; 2]);
    let neighbours = ["2001:db8::1", "2001:db8::2", "2001:db8:0:1::1"];
    assert_eq!(neighbours.map(|address| is_refused(&emails, address)), [false, true, false]);

    assert!(!is_refused(&other, "2001:db8::1"));
    assert!(is_refused(&emails, "2001:db8::1"));
    assert!(is_refused(&other, "2001:db8::1"), "the second refusal earned a ban");
    Ok(())
}

#[test]
fn options_about_counting_apply_and_those_about_requests_do_not() -> TestResult {
    for (options, expected) in [
        ("mode = 'shadow'", [false, false, false]),
        ("algorithm = 'token-bucket'\nburst = 1", [false, true, true]),
        ("cost = 2", [false, true, true]),
        ("match = 'POST /a'\nhost = 'a.example'\nrefund_on = '2xx'", [false, false, true]),
        ("when = 'anonymous'\ncontinue = true", [false, false, true]),
    ] {
        let limiter = limiter(&format!("[[rule]]\nname = 'emails'\nlimit = '2/h'\n{options}"))?;
        assert_eq!(refusals(&limiter.rule("emails")?, "ann"), expected, "{options}");
    }
    Ok(())
}

#[test]
fn a_rule_that_needs_a_request_is_an_error() -> TestResult {
    for option in ["concurrency = 2", "distinct = 'query.id'", "key = 'global'"] {
        assert!(limiter(&format!("{ONE_AN_HOUR}{option}"))?.rule("emails").is_err(), "{option}");
    }
    assert!(limiter(ONE_AN_HOUR)?.rule("unknown").is_err());
    Ok(())
}

#[tokio::test]
async fn only_requests_are_counted_in_the_stats() -> TestResult {
    let limiter = limiter(ONE_AN_HOUR)?;
    let stats = || format!("{:?}", Engine::stats(&limiter.engine(), 0));
    let at_first = stats();
    assert_eq!(refusals(&limiter.rule("emails")?, "ann"), [false, true]);
    assert_eq!(stats(), at_first);
    assert_eq!(statuses(&hello().layer(limiter.layer()), request).await, [200]);
    assert_ne!(stats(), at_first);
    Ok(())
}

#[test]
fn limiters_on_one_redis_count_together() -> TestResult {
    let redis = Server::start();
    let store = format!("url = '{}', timeout = '10s', on_failure = 'refuse'", redis.url());
    let policy = format!("store = {{ {store} }}\n{ONE_AN_HOUR}");
    let [first, second] = [limiter(&policy)?.rule("emails")?, limiter(&policy)?.rule("emails")?];
    for rule in [&first, &second] {
        wait_until("it has connected", || !rule.look("ann").blocking().refused);
    }
    assert_eq!([refusals(&first, "ann"), refusals(&second, "ann")], [[false], [true]]);
    Ok(())
}
