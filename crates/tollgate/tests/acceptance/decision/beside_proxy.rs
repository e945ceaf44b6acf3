//! The decision listener, under settings that only the proxy beside it can apply.

use std::net::SocketAddr;

use axum::response::Response;

use crate::{
    proxy::rig::Puppet,
    support::{
        client::call,
        gateway::{Gateway, Launch},
        origin::Origin,
    },
};

const POLICY: &str = "
decision.listen = '127.0.0.1:0'
auth.vouch = {}
rule = [
  { name = 'login', match = '/login', limit = '1/h', refund_on = 200 },
  { name = 'users', when = 'authenticated', key = 'user', limit = '3/h' },
  { name = 'strangers', limit = '1/h' },
]
";

fn ask(gateway: &Gateway, target: &str, token: &str) -> u16 {
    let url = gateway.await_log("listening")["decision"].as_str().unwrap().replace("http://", "");
    let call = call("GET /v1/forward-auth").header("Authorization", token);
    let call = call.header("X-Forwarded-Method", "GET").header("X-Forwarded-Uri", target);
    call.send(url.parse::<SocketAddr>().unwrap()).status
}

#[test]
fn it_leaves_concurrency_to_the_proxy_and_the_admin_api_says_so() {
    let policy = "decision.listen = '127.0.0.1:0'\nrule = [{ name = 'a', concurrency = 1 }]";
    let origin = Puppet::start();
    let launch = Launch::new(policy, &origin.url("http"));
    let gateway = launch.variable("TOLLGATE_ADMIN_TOKEN", "a-token-for-this-test").start();
    let _in_flight = origin.receive(&gateway, &call("GET /"));
    assert_eq!((gateway.send(&call("GET /")).status, ask(&gateway, "/", "")), (429, 200));

    let view = call("GET /v1/policy").header("Authorization", "Bearer a-token-for-this-test");
    assert!(view.send(gateway.admin).json()["warnings"].to_string().contains("holds no permit"));
}

#[test]
fn it_keeps_each_charge_and_knows_only_the_credentials_that_the_proxy_has_learnt() {
    let origin = Origin::answering(|head| {
        let user = if head.headers.contains_key("authorization") { "ann" } else { "-" };
        Response::builder().header("x-tollgate-user", user).body("ok".into()).unwrap()
    });
    let gateway = Launch::new(POLICY, &origin.url()).start();
    let ask = |target, token| ask(&gateway, target, token);
    assert_eq!(gateway.statuses(&call("GET /login"), 2), [200, 200]);
    assert_eq!([(); 2].map(|()| ask("/login", "Bearer new")), [200, 429]);

    // The proxy lets a new credential past the strangers' limit, since it will hear whose it is.
    assert_eq!([(); 2].map(|()| ask("/", "Bearer new")), [200, 429]);
    assert_eq!(gateway.send(&call("GET /").header("Authorization", "Bearer new")).status, 200);
    assert_eq!([(); 3].map(|()| ask("/", "Bearer new")), [200, 200, 429]);
}
