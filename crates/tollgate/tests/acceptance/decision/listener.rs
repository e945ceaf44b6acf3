//! Calls as a proxy makes them.

use std::fs;

use crate::support::{
    client::{Call, call},
    eventually,
    gateway::Launch,
    site::{HIVE, Site, behind_proxy, limit_all},
};

pub fn asking(method: &str, target: &str) -> Call {
    call("GET /v1/forward-auth")
        .header("X-Forwarded-Method", method)
        .header("X-Forwarded-Uri", target)
}

#[test]
fn two_flags_are_enough_and_open_no_proxy() {
    let gateway = Launch::deciding("").arguments(&["--limit", "1/h"]).start();
    assert!(gateway.await_log("listening")["proxy"].is_null());
    assert_eq!(gateway.statuses(&asking("GET", "/").from("203.0.113.1"), 2), [200, 429]);
    assert_eq!(gateway.send(&asking("GET", "/").from("203.0.113.2")).status, 200);
}

#[test]
fn the_listener_is_off_unless_asked_for_and_shares_the_proxys_counters() {
    assert!(Site::start(HIVE).await_log("listening")["decision"].is_null());
    let site = Site::start(&format!("decision.listen = '127.0.0.1:0'\n{}", limit_all("1/h")));
    let url = site.await_log("listening")["decision"].as_str().unwrap().replace("http://", "");
    assert_eq!(asking("GET", "/").from("203.0.113.1").send(url.parse().unwrap()).status, 200);
    assert_eq!(site.send(&call("GET /").from("203.0.113.1")).status, 429);
}

#[test]
fn the_hive_profile_leaves_only_the_listener() {
    let site = Site::with(HIVE, |launch| {
        launch
            .arguments(&["--profile", "decision", "--decision", "127.0.0.1:0"])
            .without("TOLLGATE_LISTEN")
    });
    let login = asking("POST", "/v1/api/auth/login").from("203.0.113.1");
    assert_eq!(site.statuses(&login, 6), [200, 200, 200, 200, 200, 429]);
    assert!(site.origin.seen().is_empty());
}

#[test]
fn an_unlisted_caller_is_refused_and_named_once() {
    let policy = limit_all("1/h").replace("127.0.0.1", "198.51.100.1");
    let gateway = Launch::deciding(&policy).start();
    assert_eq!(gateway.statuses(&asking("GET", "/"), 3), [403; 3]);
    assert_eq!(gateway.send(&call("POST /v1/check")).status, 403);
    gateway.await_log("clients.trusted_proxies");
    assert_eq!(gateway.log().matches("refuses calls from 127.0.0.1").count(), 1);
    assert_eq!(gateway.metric("tollgate_rule_requests_total", &[]), 0);
}

#[test]
fn a_call_names_exactly_one_target_method_and_host() {
    let gateway = Launch::deciding(&(limit_all("9/h") + "host = 'a.example'")).start();
    let whole = || asking("GET", "/").header("X-Forwarded-Host", "a.example");
    let wrong = [
        (call("GET /v1/forward-auth"), "X-Forwarded-Uri"),
        (call("GET /v1/auth-request"), "X-Forwarded-Uri"),
        (whole().header("X-Forwarded-Uri", "/other"), "X-Forwarded-Uri"),
        (whole().header("X-Forwarded-Method", "POST"), "X-Forwarded-Method"),
        (whole().header("X-Forwarded-Host", "b.example"), "X-Forwarded-Host"),
        (asking("GET", "/"), "X-Forwarded-Host"),
        (whole().from("unknown"), "X-Forwarded-For"),
        (asking("GET", "/a, /b").header("X-Forwarded-Host", "a.example"), "not a path"),
        (asking("GET", "/?a=#&_method=PUT").header("X-Forwarded-Host", "a.example"), "not a path"),
    ];
    for (call, words) in wrong {
        let answer = gateway.send(&call);
        assert!(answer.status == 400 && answer.text().contains(words), "{}", answer.text());
    }
    assert_eq!(gateway.send(&call("GET /v1/other")).status, 404);
    assert_eq!(gateway.send(&whole()).header("x-ratelimit-remaining"), Some("8"));
}

#[test]
fn a_user_header_is_believed_only_from_a_trusted_hop_before_the_caller() {
    let rule = "rule = [{ name = 'users', when = 'authenticated', key = 'user', limit = '9/h' }]";
    let policy = behind_proxy(&format!("auth.proxy.header = 'X-User'\n{rule}"));
    let gateway = Launch::deciding(&policy).start();
    let named = || asking("GET", "/").header("X-User", "ada").from("203.0.113.1");
    assert_eq!(gateway.send(&named()).header("x-ratelimit-limit"), None);
    assert_eq!(gateway.send(&named().from("127.0.0.1")).header("x-ratelimit-limit"), Some("9"));
}

#[test]
fn refusals_reach_the_metrics_the_refusal_log_and_the_ban_list() {
    let ban = "ban = { after = '1/h', duration = '1h', log = 'refusals.log' }";
    let gateway = Launch::deciding(&format!("{ban}\n{}", limit_all("1/h"))).start();
    assert_eq!(gateway.statuses(&asking("GET", "/").from("203.0.113.1"), 4), [200, 429, 429, 403]);
    for (outcome, count) in [("allowed", 1), ("refused", 2), ("banned", 1)] {
        assert_eq!(gateway.metric("tollgate_requests_total", &[&format!("\"{outcome}\"")]), count);
    }
    eventually("the refusal log", || {
        let log = fs::read_to_string(gateway.launch.path("refusals.log")).ok()?;
        log.contains("203.0.113.1").then_some(())
    });
}
