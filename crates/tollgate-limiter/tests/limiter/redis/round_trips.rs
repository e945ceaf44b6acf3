//! What a decision costs the store.

use std::time::Instant;

use futures_util::future::join_all;
use tollgate_limiter::Clock;

use super::on_this_thread;
use crate::{
    stores::Store,
    support::{Rig, decide, rule},
};

/// Requests that the store decided, and those refused without it.
fn decisions(rig: &Rig) -> (u64, u64) {
    let status = rig.0.store_status().unwrap();
    (status.decided, status.known_refusals)
}

#[tokio::test]
async fn all_waiting_requests_share_one_round_trip() {
    for store in [Store::Redis, Store::Cluster] {
        let outer = "[[rule]]\nname = 'outer'\ncontinue = true\nlimit = ['9/min', '99/h']\n";
        let text = store.settings() + outer + &rule("a", "limit = '5/h'");
        let since = Instant::now();
        let limiter = on_this_thread(&text, &Clock::system()).await;
        let requests =
            (0..200).map(|client| decide(&limiter, http::Request::get("/a"), b"", client));
        assert!(join_all(requests).await.iter().all(|verdict| !verdict.is_refused()));
        let (status, heartbeats) = (limiter.store_status().unwrap(), since.elapsed().as_secs());
        assert!(status.decided == 200 && status.round_trips <= 1 + heartbeats, "{status:?}");
    }
}

#[test]
fn a_client_known_to_be_over_its_limit_is_refused_without_a_trip() {
    for store in [Store::Redis, Store::Cluster] {
        for algorithm in ["fixed", "sliding", "token-bucket"] {
            let rig = store.rig(&rule("a", &format!("limit = '3/h'\nalgorithm = '{algorithm}'")));
            assert_eq!(rig.admitted("a", 1, 50), 3);
            assert_eq!(decisions(&rig), (3, 47), "{algorithm}");
        }
    }
}

#[test]
fn every_attempt_under_lockout_reaches_the_store() {
    let rig = Store::Redis.rig(&rule("a", "limit = '3/h'\nalgorithm = 'lockout'"));
    assert_eq!(rig.admitted("a", 1, 50), 3);
    assert_eq!(decisions(&rig), (50, 0));
}

#[test]
fn a_request_that_no_rule_counts_makes_no_trip() {
    let rig = Store::Redis.rig(&(rule("a", "limit = '3/h'") + &rule("b", "exempt = true")));
    assert!(!rig.get("/b", 1).is_refused() && !rig.get("/other", 1).is_refused());
    assert_eq!(decisions(&rig), (0, 0));
}
