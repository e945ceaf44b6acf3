use http::{HeaderMap, StatusCode};
use tollgate_core::time::SECOND;

use super::{ALGORITHMS, SHARED_STORES, admitted, pair};
use crate::{
    stores::{Store, on_every_store},
    support::{block_on, rule},
};

fn login(limit: &str, algorithm: &str) -> String {
    rule("a", &format!("limit = {limit}\nalgorithm = '{algorithm}'\nrefund_on = ['2xx', 302]"))
}

fn only_failures_stay_counted(store: Store) {
    for algorithm in ALGORITHMS {
        let rig = store.rig(&login("['5/min', '9/h']", algorithm));
        for (status, left) in [(200, 5), (401, 4), (302, 4), (204, 4), (301, 3), (500, 2), (200, 2)]
        {
            let mut decision = rig.begin("/a", 1);
            rig.answer(&mut decision, status);
            assert_eq!(decision.standings()[0].remaining, left, "{algorithm}");
        }
        assert_eq!(rig.passes("/a", 9), 2, "{algorithm}");
    }
}

fn a_request_is_charged_until_it_is_answered_and_refunded_once(store: Store) {
    for algorithm in ALGORITHMS {
        let rig = store.rig(&login("'3/min'", algorithm));
        let mut guesses = rig.begin_together("/a", 1, 20);
        assert_eq!(admitted(&guesses), 3, "{algorithm}");
        (0..2).for_each(|_| rig.answer(&mut guesses[0], 200));
        assert_eq!(rig.passes("/a", 9), 1, "{algorithm}");
    }
}

fn a_charge_at_59_s_refunded_at_61_s_comes_from_its_own_window(store: Store) {
    // Of 5 a minute, one is spent at 0 s, and two at 61 s.
    for (algorithm, left) in [("fixed", 3), ("sliding", 2), ("token-bucket", 3), ("lockout", 2)] {
        let rig = store.rig(&login("'5/min'", algorithm));
        assert_eq!(rig.passes("/a", 1), 1);
        rig.wait(59 * SECOND);
        let mut slow = rig.begin("/a", 1);
        rig.wait(2 * SECOND);
        assert_eq!(rig.passes("/a", 2), 2);
        rig.answer(&mut slow, 200);
        assert_eq!(rig.passes("/a", 9), left, "{algorithm}");
    }
}

fn other_rules_keep_their_charge(store: Store) {
    let outer = "[[rule]]\nname = 'outer'\nlimit = '3/h'\ncontinue = true\n";
    let rig = store.rig(&(outer.to_owned() + &login("'1/h'", "fixed")));
    (0..3).for_each(|_| rig.answer(&mut rig.begin("/a", 1), 200));
    assert_eq!(rig.passes("/a", 1), 0);
}

fn a_refund_after_a_reload_leaves_the_new_tiers_alone(store: Store) {
    let rig = store.rig(&login("'9/min'", "fixed"));
    let mut slow = rig.begin("/a", 1);
    rig.reload(&login("['2/min', '3/h']", "fixed"));
    rig.wait(SECOND);
    assert_eq!(rig.passes("/a", 3), 1);
    block_on(slow.settle(StatusCode::OK, &HeaderMap::new()));
    assert_eq!(rig.passes("/a", 3), 1);
    rig.wait(60 * SECOND);
    assert_eq!(rig.passes("/a", 3), 1);
}

fn a_refund_after_a_reload_goes_to_the_rule_that_was_charged(store: Store) {
    let refunding = |name| rule(name, "limit = '1/h'\nrefund_on = 200");
    let [a, b, c, d] = ["a", "b", "c", "d"].map(refunding);
    for after in [b.clone() + &a, a.clone()] {
        let rig = store.rig(&[&*c, &d, &b, &a].concat());
        assert_eq!(rig.passes("/b", 2), 1);
        let mut slow = rig.begin("/a", 1);
        rig.reload(&after);
        rig.answer(&mut slow, 200);
        assert_eq!(rig.passes("/a", 2), 1);
        rig.reload(&b);
        assert_eq!(rig.passes("/b", 1), 0);
    }
}

on_every_store!(
    a_refund_after_a_reload_goes_to_the_rule_that_was_charged,
    only_failures_stay_counted,
    a_request_is_charged_until_it_is_answered_and_refunded_once,
    a_charge_at_59_s_refunded_at_61_s_comes_from_its_own_window,
    other_rules_keep_their_charge,
    a_refund_after_a_reload_leaves_the_new_tiers_alone,
);

#[test]
fn an_instance_that_was_refusing_finds_a_refund_within_a_second() {
    for store in SHARED_STORES {
        let [first, second] = pair(store, &login("'1/h'", "fixed"));
        let mut slow = first.begin("/a", 1);
        assert_eq!(second.passes("/a", 3), 0);
        first.answer(&mut slow, 200);
        second.wait(SECOND);
        assert_eq!(second.passes("/a", 3), 1, "{store:?}");
    }
}
