//! Reading one client's counters, and resetting them.

use tollgate_core::time::{HOUR, MINUTE, SECOND};
use tollgate_limiter::{Attribution, ClientId};

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, address, block_on, rule},
};

/// What is used of each tier, and the time until its reset.
fn used(rig: &Rig, client: u32) -> Vec<(u64, Option<u64>)> {
    let usage = block_on(rig.0.quotas().usage(&ClientId::Address(address(client))));
    assert!(!usage.is_local_view);
    let own = usage.tiers.iter().filter(|tier| ["a", "b"].contains(&&*tier.rule));
    own.map(|tier| (tier.used, tier.reset)).collect()
}

fn reading_shows_every_tier_and_changes_none(store: Store) {
    let lockout = rule("b", "limit = '1/min'\nalgorithm = 'lockout'");
    let rig = store.rig(&(rule("a", "limit = ['5/min', '9/h']") + &lockout));
    assert_eq!((rig.admitted("a", 1, 3), rig.admitted("b", 1, 1)), (3, 1));
    rig.wait(SECOND);
    let (minute, hour) = (Some(MINUTE - SECOND), Some(HOUR - SECOND));
    assert_eq!(used(&rig, 1), [(3, minute), (3, hour), (1, minute)]);
    assert_eq!(used(&rig, 2), [(0, None); 3]);
    rig.wait(MINUTE - SECOND);
    assert_eq!(used(&rig, 1), [(0, None), (3, Some(HOUR - MINUTE)), (0, None)]);
}

fn a_reset_clears_one_clients_counters_in_every_rule(store: Store) {
    let rig = store.rig(&(rule("a", "limit = '2/h'") + &rule("b", "limit = '2/h'")));
    let admitted = |client| ["a", "b"].map(|name| rig.admitted(name, client, 3));
    assert_eq!([1, 2].map(admitted), [[2, 2]; 2]);
    let reset =
        rig.0.quotas().reset(ClientId::Address(address(1)), Attribution { by: "ann", reason: "" });
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(reset).unwrap();
    assert_eq!([1, 2].map(admitted), [[2, 2], [0, 0]]);
}

on_every_store!(
    reading_shows_every_tier_and_changes_none,
    a_reset_clears_one_clients_counters_in_every_rule,
);
