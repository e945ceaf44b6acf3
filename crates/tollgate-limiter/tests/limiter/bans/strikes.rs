use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use tollgate_core::time::{DAY, HOUR, MINUTE, SECOND};
use tollgate_limiter::EventKind;

use crate::support::{Rig, rule};

fn rig(ban: &str, settings: &str) -> Rig {
    Rig::new(&format!(
        "[ban]\nprivate = true\n{ban}\n{}",
        rule("a", &format!("limit = '1/w'\n{settings}"))
    ))
}

#[test]
fn fifty_refusals_do_not_ban_and_the_next_does() {
    let rig = rig("after = '50/h'", "");
    rig.provoke(1, 50);
    assert_eq!(rig.ban_left(1), None);
    rig.provoke(1, 1);
    assert_eq!((rig.ban_left(1), rig.ban_left(2)), (Some(DAY), None));
    rig.wait(DAY - 1);
    assert_eq!(rig.ban_left(1), Some(1));
    rig.wait(1);
    assert_eq!(rig.ban_left(1), None);
}

#[test]
fn a_ban_comes_exactly_when_some_span_holds_too_many_refusals() {
    let config = Config {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let pause = prop_oneof![0..6 * SECOND, Just(10 * SECOND), Just(5 * SECOND), Just(0)];
    let result =
        TestRunner::new(config).run(&(1..6usize, vec(pause, 1..40)), |(allowed, pauses)| {
            let rig = rig(&format!("after = '{allowed}/10s'"), "");
            let mut times = Vec::new();
            for pause in pauses {
                rig.wait(pause);
                rig.provoke(1, 1);
                let now = rig.0.clock().now();
                times.push(now);
                let is_due =
                    times.iter().filter(|time| now - **time < 10 * SECOND).count() > allowed;
                prop_assert_eq!(rig.ban_left(1).is_some(), is_due);
                if is_due {
                    break;
                }
            }
            Ok(())
        });
    result.unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn a_repeat_offender_is_banned_for_longer_until_forgotten() {
    let rig = rig("after = '2/h'\nduration = ['1min', '1h']\nforget_after = '1d'", "");
    for length in [MINUTE, HOUR, HOUR] {
        rig.provoke(1, 3);
        assert_eq!(rig.ban_left(1), Some(length));
        rig.wait(length);
        rig.0.sweep();
    }
    rig.wait(DAY);
    rig.provoke(1, 3);
    assert_eq!(rig.ban_left(1), Some(MINUTE));
}

#[test]
fn with_one_duration_a_ban_is_kept_no_longer_than_it_lasts() {
    let rig = rig("after = '2/h'\nduration = '1min'", "");
    rig.provoke(1, 3);
    let EventKind::Ban { until, offence_until, .. } = rig.0.bans(None, 1)[0].event.kind else {
        panic!("a ban's event is a ban")
    };
    assert_eq!(offence_until, Some(until));
}

#[test]
fn a_lift_forgives_strikes_and_offences() {
    let rig = rig("after = '2/h'\nduration = ['1min', '1h']", "");
    for _ in 0..2 {
        rig.provoke(1, 3);
        assert_eq!(rig.ban_left(1), Some(MINUTE));
        rig.lift("10.0.0.1/32");
    }
}

#[test]
fn refusals_that_are_not_the_clients_fault_earn_no_strike() {
    for settings in ["strikes = false", "mode = 'shadow'", "key = 'global'"] {
        let rig = rig("after = '1/h'", settings);
        let refused = (0..10).filter(|_| rig.get("/a", 1).standings()[0].refused).count();
        assert_eq!((refused, rig.0.ban_list().count()), (9, 0), "{settings}");
    }
}

#[test]
fn one_account_gets_no_other_at_its_address_banned() {
    let long_id = "a".repeat(100);
    for (settings, key, is_banned) in [
        ("key = 'user'", "ann", false),
        ("key = 'user'", "long", false),
        ("key = ['ip', 'user']", "ann", false),
        ("key = 'user'\nstrikes = true", "ann", true),
        ("key = 'user'", "nobody", true),
        ("key = ['user', 'query.user']", "nobody", true),
        ("key = 'header.x-api-key'", "ann", false),
        ("key = 'header.x-api-key'", "nobody", true),
        ("key = 'header.authorization'", "ann", true),
        ("key = 'ip'", "ann", true),
    ] {
        let users = format!("[auth.api_keys.keys]\nann = 'ann'\nbob = 'bob'\n{long_id} = 'long'");
        let rig = rig(&format!("after = '1/h'\n{users}"), settings);
        let send = |key| rig.send(http::Request::get("/a?user=a").header("x-api-key", key), b"", 1);
        assert_eq!((0..5).filter(|_| send(key).is_refused()).count(), 4);
        assert_eq!(send("bob").ban().is_some(), is_banned, "{settings} for {key}");
    }
}

#[test]
fn a_full_table_earns_nobody_a_strike() {
    let rig = rig("after = '1/h'\n[store]\nmax_memory = '64 KiB'", "");
    (0..20_000).for_each(|client| _ = rig.check("a", client));
    let refused = (0..10).filter(|_| rig.get("/a", 30_000).is_refused()).count();
    assert!(refused >= 9 && rig.usage("a").overflows > 0);
    assert_eq!(rig.0.ban_list().count(), 0);
}

#[test]
fn a_trusted_proxy_is_limited_but_never_banned() {
    let rig = rig("after = '1/h'\n[clients]\ntrusted_proxies = '10.0.0.1'", "");
    rig.provoke(1, 10);
    assert_eq!(rig.0.ban_list().count(), 0);
}

#[test]
fn parallel_refusals_earn_one_ban() {
    let rig = rig("after = '3/h'", "");
    std::thread::scope(|threads| {
        (0..4).for_each(|_| _ = threads.spawn(|| (0..50).for_each(|_| _ = rig.get("/a", 1))));
    });
    let audit = rig.0.audit(None, None, 10).unwrap();
    assert_eq!(audit.iter().map(|event| event.by.as_str()).collect::<Vec<_>>(), ["tollgate"]);
}
