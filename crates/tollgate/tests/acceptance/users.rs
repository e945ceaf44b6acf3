//! Users named by an API key or a trusted proxy, and the care taken of all credentials.

use std::fs;

use aws_lc_rs::digest::{SHA256, digest};
use jsonwebtoken::Algorithm::HS256;

use crate::support::{
    client::call,
    issuer::{SECRET, claims, hmac_token, members_policy},
    site::{Site, behind_proxy},
};

const PROXY_HEADER: &str = "[auth.proxy]\nheader = 'X-User'";

#[test]
fn a_users_api_keys_share_one_counter() {
    let hashed = hex::encode(digest(&SHA256, b"key-of-bob"));
    let auth =
        format!("[auth.api_keys.keys]\nada = ['first', '${{SECOND}}']\nbob = 'sha256:{hashed}'");
    let site = Site::with(&members_policy(&auth), |launch| launch.variable("SECOND", "second"));
    let quota = |key| site.send(&call("GET /").header("X-Api-Key", key)).quota();
    let known = ["first", "second", "key-of-bob"].map(quota);
    assert_eq!(known, [(9000, 8999), (9000, 8998), (9000, 8999)]);
    let invented = ["FIRST", "ada", &format!("sha256:{hashed}")].map(quota);
    assert_eq!(invented, [(5000, 4999), (5000, 4998), (5000, 4997)]);
}

#[test]
fn api_keys_may_come_as_bearer_tokens() {
    let auth = "[auth.api_keys]\nheader = 'Authorization'\nkeys.ada = 'key-of-ada'";
    let site = Site::start(&members_policy(auth));
    assert!(site.believes("key-of-ada"));
    assert!(!site.sees_a_user_in(&call("GET /").header("X-Api-Key", "key-of-ada")));
}

#[test]
fn a_revoked_api_key_stops_at_the_reload() {
    let policy = |key| members_policy(&format!("[auth.api_keys.keys]\nada = '{key}'"));
    let site = Site::start(&policy("old"));
    let quota = |key| site.send(&call("GET /").header("X-Api-Key", key)).quota();
    assert_eq!(quota("old"), (9000, 8999));
    site.reload(&policy("new"));
    assert_eq!(["old", "new"].map(quota), [(5000, 4999), (9000, 8998)]);
}

#[test]
fn a_trusted_proxy_names_the_user() {
    let site = Site::start(&members_policy(PROXY_HEADER));
    let named = |user, client| call("GET /").header("X-User", user).from(client);
    assert_eq!(site.send(&named("ada", "203.0.113.1")).quota(), (9000, 8999));
    assert_eq!(site.send(&named("ada", "203.0.113.2")).quota(), (9000, 8998));
    assert_eq!(site.send(&named("bob", "203.0.113.2")).quota(), (9000, 8999));
    assert!(!site.sees_a_user_in(&named("", "203.0.113.2")));
    assert_eq!(site.send(&named("ada", "203.0.113.2").header("X-User", "bob")).status, 400);
}

#[test]
fn nobody_else_can_name_the_user() {
    let site = Site::start(&members_policy(PROXY_HEADER).replace("127.0.0.1", "10.0.0.1"));
    assert!(!site.sees_a_user_in(&call("GET /").header("X-User", "ada").from("10.0.0.1")));
}

#[test]
fn credentials_never_reach_the_logs_the_metrics_or_the_state_folder() {
    let policy = behind_proxy(&format!(
        "[auth.jwt]
        secret = '{SECRET}'
        [auth.api_keys.keys]
        ada = 'hush-api-key'
        [[rule]]
        name = 'all'
        key = ['user', 'header.x-session', 'query.token']
        limit = '1/h'"
    ));
    let mut site = Site::with(&policy, |launch| launch.arguments(&["--log-level", "trace"]));
    let token = hmac_token(HS256, SECRET, &claims("bob"));
    for call in [
        call("GET /").bearer(&token),
        call("GET /").bearer("hush-bad-token").header("Cookie", "id=hush-cookie"),
        call("GET /").header("X-Api-Key", "hush-api-key"),
        call("GET /a;jsessionid=hush-path?token=hush-query").header("X-Session", "hush-session"),
    ] {
        assert_eq!(site.statuses(&call, 2), [200, 429]);
    }
    site.await_reload("failed", || site.save(policy.replace("api-key'", "api-key")));
    site.await_reload("failed", || site.save(policy.replace("secret =", "secert =")));
    let metrics = call("GET /metrics").send(site.admin).text();
    site.stop();

    assert_eq!(site.log().matches("\"refused\"").count(), 4);
    let mut texts = vec![site.log(), metrics];
    assert!(site.launch.path("tollgate-state/counters").exists());
    for file in fs::read_dir(site.launch.path("tollgate-state")).unwrap() {
        texts.push(String::from_utf8_lossy(&fs::read(file.unwrap().path()).unwrap()).into_owned());
    }
    for secret in ["hush-", SECRET, token.rsplit('.').next().unwrap()] {
        assert_eq!(texts.iter().find(|text| text.contains(secret)), None, "{secret}");
    }
}

#[test]
fn the_log_gives_no_way_to_try_guesses_at_a_password() {
    let mut site = Site::start("[[rule]]\nname = 'a'\nkey = 'header.authorization'\nlimit = '1/h'");
    let login = call("GET /").header("Authorization", "Basic YWRhOnN1bW1lcg==");
    assert_eq!(site.statuses(&login, 2), [200, 429]);
    let before = site.await_log("\"refused\"")["key"].clone();
    site.stop();
    site.start_again();
    // The same counter, under a name that the credential alone does not give.
    assert_eq!(site.send(&login).status, 429);
    assert_ne!(site.await_log("\"refused\"")["key"], before);
}
