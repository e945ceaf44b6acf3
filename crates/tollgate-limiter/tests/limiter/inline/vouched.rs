//! Places, when the origin's word moves a request to its user.

use http::{HeaderMap, StatusCode};
use tollgate_limiter::Admission;

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, block_on},
};

const POLICY: &str = "
api.framework = 'wordpress'
[auth.vouch]
[[rule]]
name = 'users'
when = 'authenticated'
key = 'user'
limit = '3/h'
concurrency = 1
[[rule]]
name = 'anon'
concurrency = 1
";

fn vouched(rig: &Rig, method: &str, credential: &str) -> Admission {
    let request = http::Request::builder().method(method).header("authorization", credential);
    let mut decision = block_on(rig.ask(request, 1));
    assert!(!decision.is_refused());
    let word = HeaderMap::from_iter([("x-tollgate-user".parse().unwrap(), 7.into())]);
    block_on(decision.settle(StatusCode::OK, &word));
    decision
}

fn a_new_credential_buys_no_place_and_a_write_is_charged_without_one(store: Store) {
    let rig = store.rig(POLICY);
    let download = vouched(&rig, "GET", "Basic YQ==");
    assert_eq!(rig.passes("/", 1), 1, "the anonymous place is given up");
    assert!(vouched(&rig, "GET", "Basic Yg==").is_refused());
    assert_eq!(vouched(&rig, "POST", "Basic Yw==").named().unwrap().1.remaining, 1);
    drop(download);
    assert_eq!(vouched(&rig, "GET", "Basic YQ==").named().unwrap().1.remaining, 0);
}

on_every_store!(a_new_credential_buys_no_place_and_a_write_is_charged_without_one);
