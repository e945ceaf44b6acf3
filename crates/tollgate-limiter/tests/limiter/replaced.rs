//! Requests that began before a reload, and reach the store after it.

use std::sync::Arc;

use http::{HeaderMap, StatusCode};
use tollgate_core::time::MINUTE;
use tollgate_limiter::{Admission, Engine, Overrides, Peer, Request, Verdict};

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, address, block_on, rule},
};

/// Client 1 has spent 2 since the reload. The engine is the one from before.
fn reloaded(store: Store, before: &str, after: &str) -> (Rig, Arc<Engine>) {
    let rig = store.rig(&rule("a", before));
    let old = rig.0.engine();
    rig.reload(&rule("a", after));
    assert_eq!(rig.admitted("a", 1, 2), 2);
    (rig, old)
}

fn through(engine: &Arc<Engine>, spends: bool) -> Verdict {
    let (head, ()) = http::Request::get("/a?id=1").body(()).unwrap().into_parts();
    let request = Request::new(&head, Peer::Ip(address(1)));
    let mut admission = Admission::new(engine.clone(), &request);
    match spends {
        true => block_on(admission.decide(&request, &mut &b""[..], Overrides::NONE)).unwrap(),
        false => block_on(admission.look(&request, Overrides::NONE)).unwrap(),
    }
    Verdict::clone(&admission)
}

fn a_late_decision_counts_toward_a_new_tier(store: Store) {
    for options in ["", "concurrency = 9", "distinct = 'query.id'"] {
        for algorithm in ["fixed", "sliding", "token-bucket", "lockout"] {
            let after = format!("limit = ['9/min', '5/day']\nalgorithm = '{algorithm}'");
            let (rig, old) = reloaded(store, &format!("limit = '9/min'\n{options}"), &after);
            let verdict = through(&old, true);
            // The old policy has no second tier to name.
            assert!(!verdict.is_refused() && verdict.standings().iter().all(|own| own.tier == 0));
            rig.wait(2 * MINUTE);
            assert_eq!(rig.admitted("a", 1, 9), 2, "{algorithm} {options}");
        }
    }
}

fn a_late_look_sees_a_new_tier_and_leaves_it_alone(store: Store) {
    let (rig, old) = reloaded(store, "limit = '9/min'", "limit = ['9/min', '5/day']");
    let standing = through(&old, false).standings()[0];
    rig.wait(MINUTE);
    assert_eq!(rig.admitted("a", 1, 9), 3);
    assert_eq!((standing.remaining, standing.tier), (2, 0));
}

fn a_late_decision_does_not_bring_a_shorter_window_back(store: Store) {
    let (rig, old) = reloaded(store, "limit = ['9/s', '9/min']", "limit = '5/day'");
    rig.wait(2 * MINUTE);
    assert!(!through(&old, true).is_refused());
    assert_eq!(rig.admitted("a", 1, 9), 2);
}

fn a_late_look_charges_only_for_new_values(store: Store) {
    let rig = store.rig(&rule("a", "limit = '9/min'\ndistinct = 'query.id'"));
    let old = rig.0.engine();
    rig.reload(&rule("a", "limit = '3/day'\ndistinct = 'query.id'"));
    let left = |spends| through(&old, spends).standings()[0].remaining;
    assert_eq!([false, false, true].map(left), [2, 2, 2]);
    rig.wait(2 * MINUTE);
    assert_eq!([false, true].map(left), [2, 2]);
}

fn the_origin_moves_a_charge_to_its_user_after_a_reload(store: Store) {
    let policy = |limit| {
        format!("[auth.vouch]\n[[rule]]\nname = 'a'\nwhen = 'authenticated'\nkey = 'user'\n{limit}")
    };
    let rig = store.rig(&policy("limit = '9/min'"));
    let request = http::Request::get("/").header("authorization", "Basic YQ==");
    let (head, ()) = request.body(()).unwrap().into_parts();
    let mut slow = block_on(rig.0.decide(&Request::new(&head, Peer::Ip(address(1))))).unwrap();
    rig.reload(&policy("limit = ['9/min', '5/day']"));
    let handle = rig.0.rule("a").unwrap();
    assert_eq!(handle.check("7").blocking().remaining, 4);
    let named = HeaderMap::from_iter([("x-tollgate-user".parse().unwrap(), 7.into())]);
    block_on(slow.settle(StatusCode::OK, &named));
    assert_eq!(handle.check("7").blocking().remaining, 2);
}

on_every_store!(
    a_late_look_charges_only_for_new_values,
    the_origin_moves_a_charge_to_its_user_after_a_reload,
    a_late_decision_counts_toward_a_new_tier,
    a_late_look_sees_a_new_tier_and_leaves_it_alone,
    a_late_decision_does_not_bring_a_shorter_window_back,
);
