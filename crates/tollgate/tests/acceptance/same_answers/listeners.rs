//! The front ends that answer over HTTP, each beside the proxy.

use std::net::SocketAddr;

use axum::{Router, extract::Request, response::Response};
use http::HeaderMap;
use redis_servers::Port;
use serde_json::json;
use tokio::{net::TcpListener, runtime::Runtime};
use tollgate_limiter::{Limiter, Policy};

use super::table::{LIMITS_AND_BANS, ORIGIN_STATUS, Scenario, Sees, scenarios};
use crate::{
    decision::fronts::{Front, Kind},
    support::{
        client::{Answer, Call, call},
        gateway::Launch,
        origin::Origin,
    },
};

fn origin_answer(headers: &HeaderMap) -> Response {
    let status = headers.get(ORIGIN_STATUS).map_or(&b"200"[..], |code| code.as_bytes());
    Response::builder().status(status).body("ok".into()).unwrap()
}

/// What must not depend on the front end.
fn essence(answer: &Answer, has_quota_on_success: bool) -> Vec<String> {
    let (mut names, is_own) = (vec![], answer.text() != "ok");
    if is_own || has_quota_on_success {
        names.extend(["ratelimit-policy", "x-ratelimit-limit", "x-ratelimit-remaining"]);
        names.push("access-control-expose-headers");
    }
    if is_own {
        names.extend(["content-type", "cache-control", "vary"]);
        names.extend(["access-control-allow-origin", "access-control-allow-credentials"]);
    }
    let timed = ["retry-after", "ratelimit", "x-ratelimit-reset"];
    let mut lines = vec![answer.status.to_string(), answer.text()];
    if answer.status == 429 {
        names.extend(timed);
    } else if !names.is_empty() {
        lines.extend(timed.map(|name| format!("has {name}: {}", answer.header(name).is_some())));
    }
    lines.extend(names.iter().map(|name| format!("{name}: {:?}", answer.header(name))));
    lines
}

fn assert_answers_like_the_proxy(
    Scenario { policy, steps }: &Scenario,
    has_quota_on_success: bool,
    send: impl Fn(&Call) -> Answer,
) {
    let origin = Origin::answering(|head| origin_answer(&head.headers));
    let proxy = Launch::new(policy, &origin.url()).start();
    for (call, status) in steps {
        let (expected, answer) = (proxy.send(call), send(call));
        assert_eq!(expected.status, *status, "{call:?}");
        let [answer, expected] = [answer, expected].map(|one| essence(&one, has_quota_on_success));
        assert_eq!(answer, expected, "{call:?}");
    }
}

fn run_through(kind: Kind) {
    for scenario in scenarios(Sees::Head) {
        let front = Front::start(kind, scenario.policy);
        assert_answers_like_the_proxy(&scenario, kind != Kind::Traefik, |call| front.send(call));
        let passed = scenario.steps.iter().filter(|(_, status)| *status == 200).count();
        assert_eq!(front.origin.seen().len(), passed);
        assert_eq!(front.origin.seen()[0].1, "{}");
        assert!(front.send(&call("GET /").from("203.0.113.1")).header("x-request-id").is_some());
    }

    let closed = Port::reserve();
    let front = Front::start(kind, &without_its_store(&closed));
    let answer = front.send(&call("GET /login").from("203.0.113.1"));
    assert_eq!((answer.status, answer.header("retry-after")), (503, Some("1")));
    assert_eq!(answer.json()["status"], 503);
}

fn without_its_store(closed: &Port) -> String {
    let url = format!("redis://127.0.0.1:{}", closed.number);
    format!("store = {{ url = '{url}', on_failure = 'refuse' }}\n{LIMITS_AND_BANS}")
}

#[test]
fn nginx_answers_like_the_proxy() {
    run_through(Kind::Nginx);
}

#[test]
fn caddy_answers_like_the_proxy() {
    run_through(Kind::Caddy);
}

#[test]
#[ignore = "needs Traefik: scripts/test runs it where that can be installed"]
fn traefik_answers_like_the_proxy() {
    run_through(Kind::Traefik);
}

#[test]
fn a_json_check_answers_like_the_proxy() {
    for scenario in scenarios(Sees::Head) {
        let gateway = Launch::deciding(scenario.policy).start();
        assert_answers_like_the_proxy(&scenario, true, |sent| {
            let ((method, target), headers) = (sent.method_and_target(), sent.header_map());
            let check = json!({ "method": method, "target": target, "headers": headers, "client": "127.0.0.1" });
            let check = call("POST /v1/check").body("application/json", check.to_string());
            let told = gateway.send(&check).json();
            let headers = told["headers"].as_object().unwrap().iter();
            let body = if method == "HEAD" { "" } else { told["body"].as_str().unwrap_or("ok") };
            Answer {
                status: told["status"].as_u64().unwrap() as u16,
                headers: headers
                    .map(|(name, line)| (name.clone(), line.as_str().unwrap().into()))
                    .collect(),
                body: body.into(),
            }
        });
    }
}

#[test]
fn the_tower_layer_answers_like_the_proxy() {
    for scenario in scenarios(Sees::Body) {
        let policy = Policy::parse("policy", scenario.policy, &()).unwrap();
        let routes = Router::new()
            .fallback(async |request: Request| origin_answer(request.headers()))
            .layer(Limiter::builder(policy).build().unwrap().layer());
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap();
        let service = routes.into_make_service_with_connect_info::<SocketAddr>();
        runtime.spawn(axum::serve(listener, service).into_future());
        assert_answers_like_the_proxy(&scenario, true, |call| call.send(address));
    }
}
