use std::{collections::HashSet, ops::Range};

use tollgate_core::time::{DAY, HOUR, MINUTE, SECOND};
use tollgate_limiter::{Clock, Limiter};

use super::{ALGORITHMS, SHARED_STORES, USERS, admitted, get, pair};
use crate::{
    stores::{Store, on_every_store},
    support::{Rig, START, block_on, policy, rule},
};

pub fn cvs(settings: &str) -> String {
    format!("[[rule]]\nname = 'cv'\nmatch = '/cv/{{id}}'\ndistinct = 'path.id'\n{settings}\n")
}

impl Rig {
    /// How many of these ids client 1 can read.
    pub fn reads(&self, ids: Range<u32>) -> usize {
        ids.map(|id| self.passes(&format!("/cv/{id}"), 1)).sum()
    }
}

fn only_new_values_are_charged_and_a_refused_one_stays_new(store: Store) {
    for algorithm in ALGORITHMS {
        let rig = store.rig(&cvs(&format!("limit = '3/d'\nalgorithm = '{algorithm}'")));
        assert_eq!(rig.passes("/cv/0", 5), 5, "{algorithm}");
        assert_eq!(rig.begin("/cv/0", 1).standings()[0].remaining, 2, "{algorithm}");
        assert_eq!([rig.reads(0..9), rig.reads(0..9), rig.reads(3..9)], [3, 3, 0], "{algorithm}");
        assert_eq!(
            rig.begin("/cv/0", 2).standings()[0].remaining,
            2,
            "another key pays for itself"
        );
    }
}

fn spellings_of_an_id_are_one_value(store: Store) {
    let rig = store.rig(&cvs("limit = '2/d'"));
    for id in ["7", "007", "0x7", "%37", "7/", "Ab%7Bc%7D", "aB%7bC%7d"] {
        assert_eq!(rig.passes(&format!("/cv/{id}"), 1), 1, "{id}");
    }
    assert_eq!(rig.reads(8..9), 0);
}

fn parallel_first_reads_are_charged_once(store: Store) {
    let rig = store.rig(&cvs("limit = '2/d'"));
    assert_eq!(admitted(&rig.begin_together("/cv/1", 1, 30)), 30);
    assert_eq!(rig.reads(2..9), 1);
}

fn a_request_that_lacks_a_part_is_always_charged(store: Store) {
    let rig = store.rig(&rule("a", "limit = '6/d'\ndistinct = ['query.kind', 'query.id']"));
    assert_eq!(rig.passes("/a?kind=x&id=1", 3) + rig.passes("/a?kind=y&id=1", 3), 6);
    assert_eq!(
        rig.passes("/a?kind=x", 2) + rig.passes("/a?kind=x&id=", 1) + rig.passes("/a", 3),
        4
    );
    assert_eq!(rig.passes("/a?kind=x&id=1", 1), 1);
}

fn several_values_are_charged_together_or_not_at_all(store: Store) {
    let rig =
        store.rig(&format!("api.framework = 'wordpress'\n{}", cvs("limit = '6/d'\ncost = 2")));
    let batch = |ids: &[u32]| {
        let entries: Vec<_> = ids.iter().map(|id| format!(r#"{{"path":"/cv/{id}"}}"#)).collect();
        let head =
            http::Request::post("/wp-json/batch/v1").header("content-type", "application/json");
        !rig.send(head, format!(r#"{{"requests":[{}]}}"#, entries.join(",")).as_bytes(), 1)
            .is_refused()
    };
    assert_eq!([batch(&[1, 2, 1]), batch(&[2, 3, 4]), batch(&[1, 2, 5])], [true, false, true]);
    assert_eq!(rig.reads(3..5) + rig.passes("/cv/1?id=6", 1), 0);
}

fn a_value_is_free_for_the_longest_window_from_its_first_read(store: Store) {
    let rig = store.rig(&cvs("limit = ['1/min', '5/d']"));
    assert_eq!(rig.reads(0..2), 1);
    rig.wait(DAY - SECOND);
    assert_eq!(rig.reads(1..3) + rig.reads(0..1), 2);
    rig.wait(SECOND);
    assert_eq!(rig.reads(0..1), 0);
}

fn a_re_read_neither_restarts_a_lockout_nor_minds_a_lowered_limit(store: Store) {
    let rig = store.rig(&cvs("limit = '3/h'\nalgorithm = 'lockout'"));
    assert_eq!(rig.reads(0..3), 3);
    rig.reload(&cvs("limit = '1/h'\nalgorithm = 'lockout'"));
    rig.wait(HOUR - MINUTE);
    assert_eq!(rig.reads(0..3), 3);
    rig.wait(MINUTE);
    assert_eq!(rig.reads(5..9), 1);
}

fn a_value_that_another_rule_refuses_is_not_remembered(store: Store) {
    let outer = "[[rule]]\nname = 'outer'\nlimit = '1/s'\ncontinue = true\n";
    let rig = store.rig(&(outer.to_owned() + &cvs("limit = '2/d'")));
    assert_eq!(rig.reads(0..2), 1);
    rig.wait(SECOND);
    assert_eq!(rig.reads(2..3), 1);
    rig.wait(SECOND);
    assert_eq!(rig.reads(1..2), 0);
}

fn a_value_is_refunded_only_with_its_last_read(store: Store) {
    let rig = store.rig(&cvs("limit = '2/d'\nrefund_on = 404"));
    let [mut first, mut second] = [(); 2].map(|()| rig.begin("/cv/1", 1));
    rig.answer(&mut first, 404);
    rig.answer(&mut second, 200);
    let mut missing = [(); 2].map(|()| rig.begin("/cv/2", 1));
    missing.iter_mut().for_each(|decision| rig.answer(decision, 404));
    assert_eq!([rig.reads(3..9), rig.reads(2..3), rig.reads(1..2)], [1, 0, 1]);
}

fn random_reads_match_a_set(store: Store) {
    let rig = store.rig(&format!("{USERS}{}", cvs("limit = '7/d'\nkey = 'user'")));
    let (mut random, mut read) = (fastrand::Rng::with_seed(5), [(); 3].map(|()| HashSet::new()));
    for _ in 0..200 {
        let (user, id) = (random.usize(..3), random.u32(..15));
        let is_due = read[user].contains(&id) || read[user].len() < 7;
        read[user].extend(is_due.then_some(id));
        let request = get(&format!("/cv/{id}")).header("x-user", user);
        assert_eq!(!block_on(rig.ask(request, random.u32(1..9))).is_refused(), is_due);
    }
}

on_every_store!(
    only_new_values_are_charged_and_a_refused_one_stays_new,
    spellings_of_an_id_are_one_value,
    parallel_first_reads_are_charged_once,
    a_request_that_lacks_a_part_is_always_charged,
    several_values_are_charged_together_or_not_at_all,
    a_value_is_free_for_the_longest_window_from_its_first_read,
    a_re_read_neither_restarts_a_lockout_nor_minds_a_lowered_limit,
    a_value_that_another_rule_refuses_is_not_remembered,
    a_value_is_refunded_only_with_its_last_read,
    random_reads_match_a_set,
);

#[test]
fn an_instance_that_is_refusing_allows_what_was_read_on_another() {
    for store in SHARED_STORES {
        let [first, second] = pair(store, &cvs("limit = '3/d'"));
        assert_eq!([first.reads(0..2), second.reads(5..9), second.reads(0..5)], [2, 1, 2]);
    }
}

#[test]
fn values_survive_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let open = || {
        let builder = Limiter::builder(policy(&cvs("limit = '3/d'")));
        Rig(builder.clock(Clock::virtual_at(START)).state_dir(folder.path()).build().unwrap())
    };
    let rig = open();
    assert_eq!(rig.reads(0..3), 3);
    rig.0.save().unwrap();
    drop(rig);
    let rig = open();
    assert_eq!([rig.reads(3..9), rig.reads(0..3)], [0, 3]);
}

#[test]
fn values_that_find_no_room_stay_under_the_cap_and_free_nothing() {
    let rig =
        Store::Memory.rig(&format!("store.max_memory = '64 KiB'\n{}", cvs("limit = '9000/d'")));
    assert_eq!(rig.reads(0..12_000), 9000);
    let usage = rig.usage("cv");
    assert!(usage.bytes <= 64 * 1024 && usage.evictions > 0, "{usage:?}");
}
