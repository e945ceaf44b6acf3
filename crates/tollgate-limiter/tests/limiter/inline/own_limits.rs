use redis_servers::wait_until;
use tollgate_core::time::{MINUTE, Millis, Period};
use tollgate_limiter::{AccountUpdate, Attribution, ClientId};

use super::{ALGORITHMS, SHARED_STORES, USERS, admitted, get, pair};
use crate::{
    stores::{Store, on_every_store},
    support::{Rig, block_on, rule},
};

fn by_user(settings: &str) -> String {
    USERS.to_owned() + &rule("a", &format!("key = 'user'\nlimit = '5/d'\n{settings}"))
}

impl Rig {
    fn give(&self, user: &str, rate: Option<&str>, lasting: Option<Millis>) {
        let limits = vec![("a".to_owned(), rate.map(|rate| rate.parse().unwrap()))];
        let mut update = AccountUpdate::default();
        (update.limits, update.lasting) = (limits, lasting.map(Period));
        self.0
            .accounts()
            .update(user, update, Attribution { by: "ann", reason: "contract" })
            .unwrap();
    }

    fn passes_as(&self, user: &str, attempts: usize) -> usize {
        let ask = || block_on(self.ask(get("/a").header("x-user", user), 1));
        (0..attempts).filter(|_| !ask().is_refused()).count()
    }
}

fn a_raised_or_lowered_limit_applies_to_the_count_so_far(store: Store) {
    for algorithm in ALGORITHMS {
        let rig = store.rig(&by_user(&format!("algorithm = '{algorithm}'")));
        assert_eq!([rig.passes_as("7", 9), rig.passes_as("8", 2)], [5, 2]);
        rig.give("7", Some("8/d"), None);
        rig.give("8", Some("3/d"), None);
        assert_eq!(["7", "8", "9"].map(|user| rig.passes_as(user, 9)), [3, 1, 5], "{algorithm}");
        rig.give("8", None, None);
        assert_eq!(rig.passes_as("8", 9), 2, "{algorithm}");
        let usage = block_on(rig.0.quotas().usage(&ClientId::User("7".into())));
        assert_eq!((usage.tiers[0].rate.amount, usage.tiers[0].used), (8, 8), "{algorithm}");
    }
}

fn an_own_limit_ends_when_it_expires(store: Store) {
    let rig = store.rig(&by_user(""));
    rig.give("7", Some("9/d"), Some(MINUTE));
    rig.give("8", Some("1/d"), Some(MINUTE));
    rig.wait(MINUTE - 1);
    assert_eq!([rig.passes_as("7", 6), rig.passes_as("8", 6)], [6, 1]);
    rig.wait(1);
    assert_eq!([rig.passes_as("7", 6), rig.passes_as("8", 6)], [0, 4]);
}

fn an_own_limit_holds_through_sweeps_reloads_and_direct_checks(store: Store) {
    let rig = store.rig(&by_user("algorithm = 'token-bucket'"));
    rig.give("7", Some("1/d"), None);
    assert_eq!(rig.passes_as("7", 3), 1);
    // By now the policy's own rate would have refilled the bucket.
    rig.wait(600 * MINUTE);
    rig.0.sweep();
    rig.reload(&by_user("algorithm = 'token-bucket'\nburst = 4"));
    assert!(block_on(rig.0.rule("a").unwrap().check("7")).refused);
}

fn an_own_limit_leaves_the_places_alone(store: Store) {
    let rig = store.rig(&by_user("concurrency = 2"));
    rig.give("7", Some("9/d"), None);
    let held = [(); 4].map(|()| block_on(rig.ask(get("/a").header("x-user", "7"), 1)));
    assert_eq!(admitted(&held), 2);
    drop(held);
    assert_eq!(rig.passes_as("7", 12), 7);
}

on_every_store!(
    a_raised_or_lowered_limit_applies_to_the_count_so_far,
    an_own_limit_ends_when_it_expires,
    an_own_limit_holds_through_sweeps_reloads_and_direct_checks,
    an_own_limit_leaves_the_places_alone,
);

#[test]
fn a_limit_raised_on_one_instance_frees_the_account_on_another() {
    for store in SHARED_STORES {
        let [first, second] = pair(store, &by_user(""));
        assert_eq!([first.passes_as("7", 3), second.passes_as("7", 9)], [3, 2]);
        first.give("7", Some("9/d"), None);
        wait_until("the change arrives", || second.0.accounts().get("7").is_some());
        assert_eq!([second.passes_as("7", 3), first.passes_as("7", 9)], [3, 1], "{store:?}");
    }
}
