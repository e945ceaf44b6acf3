use std::{fs, path::Path};

use tempfile::{TempDir, tempdir};
use tollgate_core::time::{DAY, HOUR, Millis, SECOND};
use tollgate_limiter::{Clock, Limiter, StartError, StateError};

use crate::support::{Rig, START, policy, rule};

/// Saved at `START`, after client 1 spent 3 and `/text?id=x` spent 2 under [`every_kind`].
/// Never regenerate it: it stands for the files that users already have.
const VERSION_1: &[u8] = include_bytes!("fixtures/counters-v1");
const VERSION_AT: usize = "tollgate counters\n".len();
const ALGORITHMS: [&str; 4] = ["fixed", "sliding", "token-bucket", "lockout"];

fn every_kind() -> String {
    let by_address = |name| rule(name, &format!("limit = ['5/min', '9/h']\nalgorithm = '{name}'"));
    ALGORITHMS.map(by_address).concat() + &rule("text", "limit = '5/min'\nkey = 'query.id'")
}

fn try_open(text: &str, folder: &Path, unix_time: Millis) -> Result<Rig, StartError> {
    Limiter::builder(policy(text))
        .clock(Clock::virtual_at(unix_time))
        .state_dir(folder)
        .build()
        .map(Rig)
}

fn open(text: &str, folder: &TempDir, unix_time: Millis) -> Rig {
    try_open(text, folder.path(), unix_time).unwrap()
}

fn holding(counters: &[u8]) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("counters"), counters).unwrap();
    folder
}

/// A folder in which client 1 used up `1/min` at `START`.
fn used_up() -> (String, TempDir) {
    let (text, folder) = (rule("a", "limit = '1/min'"), tempdir().unwrap());
    let rig = open(&text, &folder, START);
    rig.check("a", 1);
    rig.0.save().unwrap();
    (text, folder)
}

#[test]
fn a_version_1_file_opens() {
    let folder = holding(VERSION_1);
    let rig = open(&every_kind(), &folder, START + SECOND);
    for name in ALGORITHMS {
        assert_eq!((rig.admitted(name, 1, 9), rig.admitted(name, 2, 9)), (2, 5), "{name}");
    }
    assert_eq!(rig.get("/text?id=x", 7).standings()[0].remaining, 2);
}

#[test]
fn many_clients_survive_a_restart_each_with_its_own_count() {
    let folder = tempdir().unwrap();
    let rig = open(&every_kind(), &folder, START);
    let clients = || ALGORITHMS.into_iter().flat_map(|name| (0..500).map(move |id| (name, id)));
    clients().for_each(|(name, id)| _ = rig.admitted(name, id, id as usize % 6));
    rig.0.save().unwrap();
    drop(rig);
    let rig = open(&every_kind(), &folder, START);
    for (name, id) in clients() {
        assert_eq!(rig.admitted(name, id, 6), 5 - id as usize % 6, "{name} {id}");
    }
}

#[test]
fn time_passes_while_it_is_stopped() {
    let (text, folder) = used_up();
    assert_eq!(open(&text, &folder, START + 45 * SECOND).check("a", 1).retry_after(), Some(15));
    assert!(!open(&text, &folder, START + 60 * SECOND).check("a", 1).refused);
}

#[test]
fn a_date_set_back_neither_frees_a_client_nor_lengthens_its_wait() {
    let (text, folder) = used_up();
    let rig = open(&text, &folder, START - DAY);
    assert_eq!(rig.0.clock().unix_time(rig.0.clock().now()), START - DAY);
    assert_eq!(rig.check("a", 1).retry_after(), Some(60));
    rig.wait(60 * SECOND);
    assert!(!rig.check("a", 1).refused);
    rig.0.save().unwrap();
    drop(rig);
    let rig = open(&text, &folder, START - DAY + 70 * SECOND);
    assert_eq!(rig.check("a", 1).retry_after(), Some(50));
}

#[test]
fn starts_with_the_date_lost_never_turn_limiting_off() {
    let (text, folder) = used_up();
    for (unix_time, client) in [0, START].repeat(3).into_iter().zip(2..) {
        let rig = open(&text, &folder, unix_time);
        assert_eq!(rig.admitted("a", client, 3), 1, "client {client}");
        rig.0.save().unwrap();
    }
}

#[test]
fn a_limit_changed_while_it_is_stopped_applies_to_the_saved_count() {
    let (_, folder) = used_up();
    let text = rule("a", "limit = ['3/min', '9/h']\nalgorithm = 'sliding'");
    assert_eq!(open(&text, &folder, START).admitted("a", 1, 9), 2);
}

#[test]
fn a_removed_rule_keeps_its_counters_across_restarts() {
    let (text, folder) = used_up();
    let rig = open(&rule("b", "limit = '1/min'"), &folder, START);
    rig.check("b", 1);
    rig.0.save().unwrap();
    drop(rig);
    assert!(open(&text, &folder, START).check("a", 1).refused);
}

fn assert_set_aside(counters: &[u8], what: &str) {
    let folder = holding(counters);
    let rig = open(&rule("fixed", "limit = '5/min'"), &folder, START);
    assert_eq!(rig.usage("fixed").clients, 0, "{what}");
    let aside = fs::read(folder.path().join("counters.damaged-1"));
    assert_eq!(aside.ok().as_deref(), Some(counters), "{what}");
}

#[test]
fn every_truncation_is_damage() {
    for length in 0..VERSION_1.len() {
        assert_set_aside(&VERSION_1[..length], &format!("cut to {length} bytes"));
    }
}

#[test]
fn every_changed_byte_is_damage() {
    for at in (0..VERSION_1.len()).filter(|at| !(VERSION_AT..VERSION_AT + 4).contains(at)) {
        let mut counters = VERSION_1.to_vec();
        counters[at] ^= 1 << (at % 8);
        assert_set_aside(&counters, &format!("byte {at} changed"));
    }
}

#[test]
fn a_second_damaged_file_does_not_replace_the_first() {
    let folder = holding(b"first");
    drop(open(&every_kind(), &folder, START));
    fs::write(folder.path().join("counters"), "second").unwrap();
    drop(open(&every_kind(), &folder, START));
    let kept = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(["counters.damaged-1", "counters.damaged-2"].map(kept), ["first", "second"]);
}

#[test]
fn a_newer_file_stops_the_start_and_is_left_alone() {
    let mut counters = VERSION_1.to_vec();
    counters[VERSION_AT] = 99;
    let folder = holding(&counters);
    let error = try_open(&every_kind(), folder.path(), START).err();
    assert!(matches!(error, Some(StartError::State(StateError::Newer { version: 99, .. }))));
    assert_eq!(fs::read(folder.path().join("counters")).unwrap(), counters);
}

#[test]
fn a_folder_has_one_owner() {
    let (text, folder) = used_up();
    let _owner = open(&text, &folder, START);
    let error = try_open(&text, folder.path(), START).err();
    assert!(matches!(error, Some(StartError::State(StateError::InUse(_)))));
}

#[test]
fn a_failed_save_keeps_the_old_file_and_is_made_up_for() {
    let (text, folder) = used_up();
    let saved = || fs::read(folder.path().join("counters")).unwrap();
    let (before, obstacle) = (saved(), folder.path().join("counters.new"));
    let rig = open(&text, &folder, START + HOUR);
    rig.check("a", 2);
    fs::create_dir(&obstacle).unwrap();
    assert!(rig.0.save().is_err());
    assert_eq!((rig.0.failed_saves(), saved()), (1, before));
    fs::remove_dir(&obstacle).unwrap();
    rig.0.save().unwrap();
    drop(rig);
    assert!(open(&text, &folder, START + HOUR).check("a", 2).refused);
}

#[test]
fn a_full_table_comes_back_under_its_cap_with_its_shared_counters() {
    let text = format!("store.max_memory = '64 KiB'\n{}", rule("a", "limit = '1/h'"));
    let folder = tempdir().unwrap();
    let rig = open(&text, &folder, START);
    (0..8000).for_each(|client| _ = rig.check("a", client));
    assert!(rig.usage("a").overflows > 0);
    rig.0.save().unwrap();
    drop(rig);
    let rig = open(&text, &folder, START);
    assert!((0..8000).all(|client| rig.check("a", client).refused));
    assert!(rig.usage("a").bytes <= 64 * 1024, "{:?}", rig.usage("a"));
}
