//! A watch in a running gateway, and its webhook.

use std::{
    io::Cursor,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use aws_lc_rs::hmac;
use axum::response::IntoResponse;
use http::StatusCode;
use rustix::process::Signal;
use serde_json::{Value, json};
use tollgate_limiter::{Limiter, Policy};

use crate::support::{client::call, issuer::members_policy, origin::Origin, site::Site};

#[test]
fn a_case_is_posted_signed_and_retried_without_leaking_a_secret() {
    let has_failed = Arc::new(AtomicBool::new(false));
    let receiver = Origin::answering(move |_| match has_failed.swap(true, Relaxed) {
        false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        true => StatusCode::NO_CONTENT.into_response(),
    });
    let site = Site::start(&members_policy(&format!(
        "[auth.api_keys.keys]\nada = 'hush-key'
        [[watch]]
        name = 'cvs'
        kind = 'walk'
        match = 'GET /cvs/{{id}}'
        ids = '5/h'
        suspend = true
        webhook = '{}/hush-path'
        webhook_secret = 'hush-secret'",
        receiver.url()
    )));
    let read = |id| call(&format!("GET /cvs/{id}?token=hush")).header("X-Api-Key", "hush-key");
    (1..=6).for_each(|id| assert_eq!(site.send(&read(id)).status, 200));
    site.await_log("the webhook was called");
    assert_eq!(site.send(&read(1)).status, 403);

    let [(_, first), (head, body)] = &receiver.seen()[..] else { panic!("expected two attempts") };
    assert_eq!((first, head.method.as_str(), head.uri.path()), (body, "POST", "/hush-path"));
    assert_eq!(head.headers["user-agent"], concat!("tollgate/", env!("CARGO_PKG_VERSION")));
    let signature = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"hush-secret"), body);
    assert_eq!(head.headers["x-tollgate-signature"], format!("sha256={}", hex::encode(signature)));
    let case: Value = serde_json::from_slice(body).unwrap();
    assert_eq!([&case["account"], &case["watch"], &case["status"]], ["ada", "cvs", "suspended"]);
    assert_eq!(case["evidence"]["counts"], json!({ "ids": 6, "threshold": 5 }));
    assert_eq!(case["evidence"]["samples"][0], "GET /cvs/1?token=...");
    assert!(!format!("{case}{}", site.log()).contains("hush"));
    assert_eq!(site.metric("tollgate_watch_accounts", &[]), 1);
}

/// A WordPress site where `ada` may read five ids.
fn watching_ids(webhook: &str) -> Site {
    let policy = members_policy(&format!(
        "[auth.api_keys.keys]\nada = 'key'
        [[watch]]\nname = 'cvs'\nkind = 'walk'\nmatch = 'GET /cvs/{{id}}'\nids = '5/h'
        webhook = '{webhook}'"
    ));
    Site::start(&format!("api.framework = 'wordpress'\n{policy}"))
}

#[test]
fn a_waiting_post_outlives_a_kill_and_a_delivered_one_is_not_repeated() {
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = is_up.clone();
    let receiver = Origin::answering(move |_| match answers.load(Relaxed) {
        false => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        true => StatusCode::NO_CONTENT.into_response(),
    });
    let mut site = watching_ids(&receiver.url());
    for id in 1..=6 {
        site.send(&call(&format!("GET /wp-json/cvs/{id}")).header("X-Api-Key", "key"));
    }
    site.await_log("the webhook failed");
    site.signal(Signal::KILL);
    site.gateway.await_exit();
    is_up.store(true, Relaxed);
    site.start_again();
    site.await_log("the webhook was called");
    site.stop();

    let seen = receiver.seen();
    assert_eq!(seen[0].1, seen[seen.len() - 1].1);
    let policy = Policy::parse("test", "[[rule]]\nname = 'a'\nlimit = '1/s'", &()).unwrap();
    let limiter = Limiter::builder(policy).state_dir(site.launch.path("tollgate-state"));
    let limiter = limiter.build().unwrap();
    assert_eq!(
        (limiter.cases().list(usize::MAX, |_| true).len(), limiter.unposted_cases().unwrap().len()),
        (1, 0)
    );
}

#[test]
fn an_http_2_body_with_no_length_hides_no_walk() {
    let receiver = Origin::start();
    let site = watching_ids(&receiver.url());
    let client = reqwest::blocking::Client::builder().no_proxy().http2_prior_knowledge();
    let client = client.build().unwrap();
    for id in 1..=6 {
        let body = reqwest::blocking::Body::new(Cursor::new(format!(r#"{{"id":{id}}}"#)));
        let request = client.get(format!("http://{}/wp-json/cvs/1", site.gateway.address));
        assert_eq!(request.header("X-Api-Key", "key").body(body).send().unwrap().status(), 200);
    }
    site.await_log("case opened");
}
