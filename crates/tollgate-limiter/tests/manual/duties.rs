//! The section on what only the program does.

use std::net::IpAddr;

use axum::http::Request;
use tokio::time::timeout;
use tollgate_limiter::{Builder, Caller, Duty, Engine, KeySet, Limiter, PolicyFile, Verdict};

use crate::{Folder, ONE_AN_HOUR, PATIENCE, TestResult, hello, limiter, request, send, statuses};

// The library contacts none of these addresses.
const JWKS_URL: &str = "auth.jwt = { jwks_url = 'http://127.0.0.1:1/keys', audience = 'api' }";
const MAIL: &str = "mail = { smtp = 'smtp://127.0.0.1:1', from = 'api@example.org' }";
const WEBHOOK: &str = "auth.api_keys.keys.ann = 'key-of-ann'
    [[watch]]
    name = 'cvs'\nkind = 'walk'\nmatch = 'GET /cvs/{id}'\nids = '2/h'\nsuspend = true
    webhook = 'http://127.0.0.1:1/cases'";
const NFTABLES: &str = "ban.nftables.ports = [443]";
const CLOUDFLARE: &str = "[ban.cloudflare]
    account_id = '0123456789abcdef0123456789abcdef'\nlist_id = '0123456789abcdef0123456789abcdef'
    token = 'unused'\napi_url = 'http://127.0.0.1:1'";

fn taking_on(duties: &[Duty], policy: &str) -> TestResult<Limiter> {
    Ok(Builder::following(Folder::with(policy).policy())?.taking_on(duties).build()?)
}

#[test]
fn a_setting_is_refused_unless_the_application_takes_its_duty_on() -> TestResult {
    for (setting, duty) in [
        (JWKS_URL, Duty::FetchKeys),
        (MAIL, Duty::SendMail),
        (WEBHOOK, Duty::CallWebhooks),
        ("ban.log = 'bans.log'", Duty::WriteBanLog),
        (NFTABLES, Duty::UpdateNftables),
        (CLOUDFLARE, Duty::UpdateCloudflare),
    ] {
        let policy = format!("{setting}\n{ONE_AN_HOUR}");
        assert!(limiter(&policy).is_err(), "{setting}");
        let reloaded = PolicyFile::new(Folder::with(&policy).policy()).load()?;
        assert!(limiter(ONE_AN_HOUR)?.reload(reloaded).is_err(), "{setting}");
        taking_on(&[duty], &policy)?;
    }
    Ok(())
}

#[tokio::test]
async fn the_application_supplies_the_keys() -> TestResult {
    const KEYS: &str = r#"{"keys": [{"kty": "OKP", "crv": "Ed25519",
        "x": "n5GwMxs6DJFg4eHBBzIPU9mjJLd2U6Y0bOfdrSBzua4"}]}"#;
    // Signed with that key, for the audience `api`, until the year 5138.
    const TOKEN: &str = "Bearer eyJhbGciOiJFZERTQSJ9.eyJzdWIiOiJhbm4iLCJhdWQiOiJhcGkiLCJleHAiOjk5OTk5OTk5OTk5fQ.\
        6ubhpvtf8jWVeoAdCiBnDtV4Dp177dEaKB8oD09N1mLbTyIzFZISO-P-gPoygEUElUwt6-43WyPBgUU3UNnCBw";

    let policy = format!("{JWKS_URL}\n{ONE_AN_HOUR}when = 'authenticated'");
    let limiter = taking_on(&[Duty::FetchKeys], &policy)?;
    let app = hello().layer(limiter.layer());
    let with_token = || {
        let mut request = request();
        request.headers_mut().insert("authorization", TOKEN.parse().unwrap());
        request
    };
    assert_eq!(statuses(&app, with_token).await, [200, 200]);

    let engine = limiter.engine();
    let keys = Engine::key_set(&engine).unwrap();
    KeySet::replace(keys, KEYS.as_bytes())?;
    assert!(keys.replace(b"not a key set").is_err());
    assert_eq!(statuses(&app, with_token).await, [200, 429]);
    Ok(())
}

#[tokio::test]
async fn the_application_hears_of_a_case_and_of_its_suspension() -> TestResult {
    let policy = format!("{MAIL}\n{WEBHOOK}\n[[rule]]\nname = 'all'\nlimit = '100/h'");
    let limiter = taking_on(&[Duty::SendMail, Duty::CallWebhooks], &policy)?;
    let mut opened = limiter.opened_cases();
    let app = hello().layer(limiter.layer().caller(|_| Some(Caller::user("ann"))));
    assert!(limiter.suspended_accounts().is_empty());
    for id in 1..=3 {
        let (mut head, body) = request().into_parts();
        head.uri = format!("/cvs/{id}").parse()?;
        send(&app, Request::from_parts(head, body)).await;
    }

    let case = timeout(PATIENCE, opened.recv()).await??;
    assert_eq!(limiter.unposted_cases()?.len(), 1);
    limiter.end_post(&case)?;
    assert!(limiter.unposted_cases()?.is_empty());

    assert_eq!(statuses(&app, request).await, [403]);
    assert!(limiter.rule("all")?.check("ann").await.refused);
    let suspended = limiter.suspended_accounts();
    assert_eq!(suspended.len(), 1);
    // Only an operator can give the account a contact, so no email is due.
    let claimed = limiter.claim_mail(&suspended[0]).await?;
    assert!(claimed.inspect(|account| limiter.record_mail(account, None)).is_none());
    Ok(())
}

#[tokio::test]
async fn the_application_hears_of_a_ban() -> TestResult {
    let policy = format!("ban.after = '1/h'\n{NFTABLES}\n{ONE_AN_HOUR}");
    let limiter = taking_on(&[Duty::UpdateNftables], &policy)?;
    let (mut changes, emails) = (limiter.ban_changes(), limiter.rule("emails")?);
    assert!(limiter.bans(None, 10).is_empty());
    for expected in [false, true, true] {
        assert_eq!(emails.check(IpAddr::from([203, 0, 113, 7])).await.refused, expected);
    }
    timeout(PATIENCE, changes.changed()).await??;
    assert_eq!(limiter.bans(None, 10).len(), 1);
    Ok(())
}

/// The page does not say how to make the arguments, so the compiler alone checks these two names.
const _: fn(&Limiter) = |limiter| {
    let _ = async |request, policy| {
        let decided = limiter.decide(request).await.unwrap();
        Verdict::strike(&decided, policy).is_some()
    };
};

#[tokio::test]
async fn the_settings_of_listeners_are_ignored() -> TestResult {
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    let address = taken.local_addr()?;
    let policy = format!("admin.listen = '{address}'\nproxy.max_connections = 1\n{ONE_AN_HOUR}");
    assert_eq!(statuses(&hello().layer(limiter(&policy)?.layer()), request).await, [200, 429]);
    Ok(())
}
