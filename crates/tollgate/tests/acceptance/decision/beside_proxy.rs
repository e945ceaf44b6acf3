//! The decision listener, under settings that only the proxy beside it can apply.

use axum::response::Response;

use crate::support::{
    client::{Call, call},
    gateway::Launch,
    origin::Origin,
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

#[test]
fn it_keeps_each_charge_and_knows_only_the_credentials_that_the_proxy_has_learnt() {
    let origin = Origin::answering(|head| {
        let user = if head.headers.contains_key("authorization") { "ann" } else { "-" };
        Response::builder().header("x-tollgate-user", user).body("ok".into()).unwrap()
    });
    let gateway = Launch::new(POLICY, &origin.url()).start();
    let url = gateway.await_log("listening")["decision"].as_str().unwrap().replace("http://", "");
    let ask = |target: &str, token: &str| {
        let call = call("GET /v1/forward-auth").header("Authorization", token);
        let call = call.header("X-Forwarded-Method", "GET").header("X-Forwarded-Uri", target);
        Call::send(&call, url.parse().unwrap()).status
    };
    assert_eq!(gateway.statuses(&call("GET /login"), 2), [200, 200]);
    assert_eq!([(); 2].map(|()| ask("/login", "Bearer new")), [200, 429]);

    // The proxy lets a new credential past the strangers' limit, since it will hear whose it is.
    assert_eq!([(); 2].map(|()| ask("/", "Bearer new")), [200, 429]);
    assert_eq!(gateway.send(&call("GET /").header("Authorization", "Bearer new")).status, 200);
    assert_eq!([(); 3].map(|()| ask("/", "Bearer new")), [200, 200, 429]);
}
