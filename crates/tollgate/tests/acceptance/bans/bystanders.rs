//! Addresses that many clients may share, which are not banned, and what health says of them.

use crate::support::{
    client::{Call, call},
    gateway::{Gateway, Launch},
    site::Site,
};

const POLICY: &str = "ban.after = '1/h'\n[[rule]]\nname = 'all'\nlimit = '1/h'";

fn client_problem(gateway: &Gateway) -> Option<String> {
    let overview = gateway.api("GET /v1/overview").json();
    let health = overview["health"].as_array().unwrap();
    let found = health.iter().find(|component| component["name"] == "client addresses")?;
    assert_eq!(found["state"], "problem");
    found["detail"].as_str().map(str::to_owned)
}

/// The decision listener is told of a peer, so no test needs an address of its own.
fn from_peer(peer: &str) -> Call {
    call("GET /v1/forward-auth")
        .header("X-Forwarded-Method", "GET")
        .header("X-Forwarded-Uri", "/")
        .from(peer)
}

#[test]
fn a_balancer_that_names_no_client_is_not_banned_and_health_names_the_settings() {
    let gateway = Launch::deciding(POLICY).start();
    assert_eq!(gateway.statuses(&from_peer("203.0.113.5"), 4), [200, 429, 429, 403]);
    assert_eq!(client_problem(&gateway), None);
    assert_eq!(gateway.statuses(&from_peer("10.0.0.5"), 5), [200, 429, 429, 429, 429]);
    let problem = client_problem(&gateway).unwrap();
    for words in ["10.0.0.5", "clients.trusted_proxies", "ban.private"] {
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn health_names_an_unlisted_proxy_until_it_is_listed() {
    let site = Site::start(POLICY);
    assert_eq!(site.send(&call("GET /").from("203.0.113.5")).status, 200);
    for _ in 0..2 {
        assert!(client_problem(&site).unwrap().contains("127.0.0.1 sends X-Forwarded-For"));
    }
    site.reload(&format!("clients.trusted_proxies = '127.0.0.1'\n{POLICY}"));
    assert_eq!(client_problem(&site), None);
}

#[test]
fn other_zones_workers_share_a_counter_that_is_never_banned() {
    let clients = "clients = { trusted_proxies = ['127.0.0.1', 'cloudflare'], cloudflare_workers = 'own.example' }";
    let site = Site::start(&format!("{clients}\n{POLICY}"));
    let status = |zone: &str, visitor: u8| {
        let from_edge = call("GET /").from("173.245.48.1").header("CF-Worker", zone);
        site.send(&from_edge.header("CF-Connecting-IP", &format!("203.0.113.{visitor}"))).status
    };
    assert_eq!([1, 2].map(|visitor| status("own.example", visitor)), [200, 200]);
    assert_eq!(client_problem(&site), None);
    assert_eq!([3, 4, 5, 6].map(|n| status(&format!("{n}.example"), n)), [200, 429, 429, 429]);
    assert_eq!(status("own.example", 3), 200);
    assert!(client_problem(&site).unwrap().contains("clients.cloudflare_workers"));
    site.ban("203.0.113.7", "1h");
    assert_eq!(status("posing.example", 7), 403);
}
