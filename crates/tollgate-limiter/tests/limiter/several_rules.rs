use std::{sync::Barrier, thread};

use tollgate_core::time::{MINUTE, SECOND};
use tollgate_limiter::RuleOutcome;

use crate::{
    stores::{Store, on_every_store},
    support::{Rig, rule},
};

/// `outer` covers every path and continues to `a`.
fn nested(store: Store, outer: &str, inner: &str) -> Rig {
    store.rig(&format!("[[rule]]\nname = 'outer'\ncontinue = true\n{outer}\n{}", rule("a", inner)))
}

fn passed(rig: &Rig, target: &str, attempts: usize) -> usize {
    (0..attempts).filter(|_| !rig.get(target, 1).is_refused()).count()
}

fn a_refusal_by_a_later_rule_spends_nothing_of_an_earlier_one(store: Store) {
    let rig = nested(store, "limit = '10/min'", "limit = '2/min'");
    assert_eq!(passed(&rig, "/a", 7), 2);
    assert_eq!(passed(&rig, "/other", 20), 8);
    assert_eq!(rig.0.engine().stats(0).count(RuleOutcome::RefusedElsewhere), 5);
}

fn a_refusal_by_an_earlier_rule_spends_nothing_of_a_later_one(store: Store) {
    let rig = nested(store, "limit = '2/s'", "limit = '3/h'");
    assert_eq!(passed(&rig, "/a", 7), 2);
    rig.wait(SECOND);
    assert_eq!(passed(&rig, "/a", 7), 1);
}

fn a_refusal_names_the_longest_wait_and_a_success_the_least_left(store: Store) {
    let rig = nested(store, "limit = '2/h'", "limit = '1/min'");
    let named =
        || rig.get("/a", 1).named().map(|(check, standing)| (check.rule, standing.retry_after()));
    assert_eq!([named(), named()], [Some((1, None)), Some((1, Some(60)))]);
    rig.wait(MINUTE);
    assert_eq!([named(), named()], [Some((0, None)), Some((0, Some(3540)))]);
}

fn a_shadow_rule_counts_but_neither_refuses_nor_is_named(store: Store) {
    let rig = nested(store, "limit = '2/min'\nmode = 'shadow'", "limit = '5/min'");
    assert_eq!(passed(&rig, "/a", 9), 5);
    assert_eq!(rig.0.engine().stats(0).count(RuleOutcome::ShadowRefused), 7);
    let alone = rig.get("/other", 1);
    assert!(alone.standings()[0].refused && alone.named().is_none());
    assert!(!rig.check("outer", 1).refused);
}

fn a_shadow_rule_is_not_charged_for_what_another_rule_refuses(store: Store) {
    let rig = nested(store, "limit = '10/min'\nmode = 'shadow'", "limit = '1/min'");
    assert_eq!(passed(&rig, "/a", 6), 1);
    assert_eq!(rig.check("outer", 1).remaining, 8);
}

fn a_batch_that_does_not_fit_spends_nothing(store: Store) {
    let rig = store.rig(&format!("api.framework = 'wordpress'\n{}", rule("a", "limit = '5/min'")));
    let batch = |entries: usize| {
        let body = format!(r#"{{"requests":[{}]}}"#, vec![r#"{"path":"/a"}"#; entries].join(","));
        let head =
            http::Request::post("/wp-json/batch/v1").header("content-type", "application/json");
        let verdict = rig.send(head, body.as_bytes(), 1);
        (verdict.is_refused(), verdict.standings()[0].retry_after())
    };
    assert_eq!(batch(6), (true, None), "no wait is long enough");
    assert_eq!([batch(3), batch(3), batch(2)], [(false, None), (true, Some(60)), (false, None)]);
}

fn race(attempt: impl Fn(u32) -> usize + Sync) -> usize {
    let (start, attempt) = (&Barrier::new(8), &attempt);
    thread::scope(|scope| {
        let run = |index| {
            scope.spawn(move || {
                start.wait();
                attempt(index)
            })
        };
        let threads: Vec<_> = (0..8).map(run).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    })
}

fn racing_threads_admit_exactly_the_limit(store: Store) {
    for algorithm in ["fixed", "sliding", "token-bucket", "lockout"] {
        let rig = store.rig(&rule("a", &format!("limit = '5000/h'\nalgorithm = '{algorithm}'")));
        assert_eq!(race(|_| rig.admitted("a", 1, 1500)), 5000, "{algorithm}");
    }
}

fn racing_threads_charge_two_rules_together(store: Store) {
    let rig = nested(store, "limit = '3000/h'\nkey = 'global'", "limit = '2000/h'");
    assert_eq!(race(|_| passed(&rig, "/a", 500)), 2000);
    assert_eq!(passed(&rig, "/other", 1100), 1000);
}

fn reloads_during_a_race_lose_no_count(store: Store) {
    let text = |algorithm| rule("a", &format!("limit = '5000/h'\nalgorithm = '{algorithm}'"));
    let rig = store.rig(&text("fixed"));
    let admitted = race(|index| {
        let round = |_| {
            rig.reload(&text(if index % 2 == 0 { "sliding" } else { "token-bucket" }));
            rig.admitted("a", 1, 100)
        };
        (0..10).map(round).sum()
    });
    assert_eq!(admitted, 5000);
}

on_every_store!(
    a_refusal_by_a_later_rule_spends_nothing_of_an_earlier_one,
    a_refusal_by_an_earlier_rule_spends_nothing_of_a_later_one,
    a_refusal_names_the_longest_wait_and_a_success_the_least_left,
    a_shadow_rule_counts_but_neither_refuses_nor_is_named,
    a_shadow_rule_is_not_charged_for_what_another_rule_refuses,
    a_batch_that_does_not_fit_spends_nothing,
    racing_threads_admit_exactly_the_limit,
    racing_threads_charge_two_rules_together,
    reloads_during_a_race_lose_no_count,
);
