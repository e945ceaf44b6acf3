use std::{
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
};

use futures_util::FutureExt;
use tollgate_core::time::SECOND;
use tollgate_limiter::{Policy, RuleOutcome};

use super::{SHARED_STORES, admitted, get, pair};
use crate::{
    stores::{Store, on_every_store},
    support::{Rig, rule},
};

fn a_key_has_its_places_until_its_requests_end(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 3"));
    let mut held = rig.begin_together("/a", 1, 8);
    assert_eq!(admitted(&held), 3);
    let refused = rig.begin("/a", 1);
    assert_eq!(refused.named().unwrap().1.retry_after(), Some(1));
    assert!(!rig.begin("/a", 2).is_refused());
    held.remove(0);
    assert_eq!(admitted(&rig.begin_together("/a", 1, 3)), 1);
    held.clear();
    assert_eq!(admitted(&rig.begin_together("/a", 1, 8)), 3);
}

fn a_refusal_by_either_spends_nothing_and_holds_nothing(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 1\nlimit = '3/min'"));
    let held = rig.begin("/a", 1);
    assert_eq!(held.named().unwrap().1.remaining, 2, "the quota is named, not the places");
    assert_eq!(rig.passes("/a", 5), 0);
    drop(held);
    assert_eq!(rig.passes("/a", 2), 2);
    let refused = rig.begin_together("/a", 1, 3);
    assert_eq!(refused[2].named().unwrap().1.retry_after(), Some(60));
    rig.wait(60 * SECOND);
    assert_eq!(rig.passes("/a", 1), 1);
    let count = |outcome| rig.0.engine().stats(0).count(outcome);
    assert_eq!(
        [RuleOutcome::Allowed, RuleOutcome::Refused, RuleOutcome::RefusedElsewhere].map(count),
        [4, 8, 0]
    );
}

fn racing_threads_never_hold_more_than_the_places(store: Store) {
    let (rig, in_flight) = (store.rig(&rule("a", "concurrency = 2")), AtomicU32::new(0));
    let race = || {
        for _held in (0..100).map(|_| rig.begin("/a", 1)).filter(|one| !one.is_refused()) {
            assert!(in_flight.fetch_add(1, SeqCst) < 2);
            thread::yield_now();
            in_flight.fetch_sub(1, SeqCst);
        }
    };
    thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(race))));
    assert_eq!(admitted(&rig.begin_together("/a", 1, 3)), 2);
}

fn a_request_cancelled_while_it_waits_holds_nothing(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 2"));
    (0..5).for_each(|_| drop(rig.ask(get("/a"), 1).now_or_never()));
    rig.flush();
    assert_eq!(admitted(&rig.begin_together("/a", 1, 3)), 2);
}

fn a_reload_applies_to_the_requests_in_flight(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 2"));
    let held = rig.begin_together("/a", 1, 2);
    rig.reload(&(rule("b", "limit = '1/s'") + &rule("a", "concurrency = 3\nlimit = '99/h'")));
    assert_eq!(admitted(&rig.begin_together("/a", 1, 3)), 1);
    rig.reload(&rule("a", "concurrency = 1"));
    assert_eq!(rig.passes("/a", 1), 0);
    drop(held);
    assert_eq!(rig.passes("/a", 3), 3);
}

fn shadow_places_are_counted_and_refuse_nobody(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 2\nmode = 'shadow'"));
    let (held, engine) = (rig.begin_together("/a", 1, 5), rig.0.engine());
    assert_eq!((admitted(&held), engine.stats(0).count(RuleOutcome::ShadowRefused)), (5, 3));
    assert!(!held[0].keeps_others_out());
}

fn a_refund_frees_no_place(store: Store) {
    let rig = store.rig(&rule("a", "concurrency = 1\nlimit = '9/h'\nrefund_on = 200"));
    let mut held = rig.begin("/a", 1);
    rig.answer(&mut held, 200);
    let places = held.take_permits();
    drop(held);
    assert_eq!(rig.passes("/a", 1), 0);
    drop(places);
    assert_eq!(rig.passes("/a", 12), 9);
}

on_every_store!(
    a_key_has_its_places_until_its_requests_end,
    a_refusal_by_either_spends_nothing_and_holds_nothing,
    racing_threads_never_hold_more_than_the_places,
    a_request_cancelled_while_it_waits_holds_nothing,
    a_reload_applies_to_the_requests_in_flight,
    shadow_places_are_counted_and_refuse_nobody,
    a_refund_frees_no_place,
);

#[test]
fn instances_share_places_for_as_long_as_a_request_lasts() {
    for store in SHARED_STORES {
        let [first, second] = pair(store, &rule("a", "concurrency = 3"));
        let held = first.begin_together("/a", 1, 2);
        for _ in 0..8 {
            first.wait(4 * SECOND);
            first.flush();
            assert_eq!(admitted(&second.begin_together("/a", 1, 3)), 1, "{store:?}");
        }
        drop(held);
        first.flush();
        assert_eq!(admitted(&second.begin_together("/a", 1, 4)), 3, "{store:?}");
    }
}

#[test]
fn the_places_of_an_instance_that_falls_silent_lapse() {
    for store in SHARED_STORES {
        // The first one's clock stands still, so it renews nothing.
        let text = store.settings() + &rule("a", "concurrency = 1");
        let [first, second] = [(); 2].map(|()| Rig::new(&text));
        let _held = first.begin("/a", 1);
        second.wait(9 * SECOND);
        assert_eq!(second.passes("/a", 1), 0, "{store:?}");
        second.wait(SECOND);
        assert_eq!(second.passes("/a", 1), 1, "{store:?}");
    }
}

#[test]
fn want_of_a_place_earns_a_strike_only_if_the_rule_says_so() {
    for (setting, is_banned) in [("", false), ("strikes = true", true)] {
        let rule = rule("a", &format!("concurrency = 1\nlimit = '99/h'\n{setting}"));
        let rig = Store::Memory.rig(&format!("ban.private = true\nban.after = '2/h'\n{rule}"));
        let _held = rig.begin_together("/a", 1, 6);
        assert_eq!(rig.begin("/a", 1).ban().is_some(), is_banned);
    }
}

#[test]
fn options_that_cannot_work_are_mistakes() {
    for (settings, cause) in [
        ("concurrency = 0", "a whole number from 1"),
        ("concurrency = 1\nexempt = true", "an exempt rule has no `concurrency`"),
        ("concurrency = 1\ncost = 2", "need a `limit`"),
        ("concurrency = 1\nrefund_on = 200", "`refund_on` needs a `limit`"),
        ("concurrency = 1\ndistinct = 'query.id'", "`distinct` needs a `limit`"),
        ("limit = '1/s'\ndistinct = 'path.id'", "needs a {id} segment"),
        ("limit = '1/s'\ndistinct = 'ip'", "one value for each key"),
        ("limit = '1/s'\ndistinct = []", "one value for each key"),
    ] {
        let error = Policy::parse("test.toml", &rule("a", settings), &()).unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{settings}: {error:#}");
    }
}
