use std::path::Path;

use tollgate_core::time::{HOUR, MINUTE};
use tollgate_limiter::{AccountUpdate, Clock, Limiter};

use super::{ANN, SENSITIVE, VOLUME, WALK, count, watching};
use crate::support::{Rig, START, policy};

#[test]
fn volume_is_held_to_the_declared_peak_or_the_default() {
    let rig = Rig::new(&watching(VOLUME));
    rig.declare("large", 50);
    rig.declare("tiny", 1);
    for (user, threshold) in [("large", 150), ("silent", 60), ("tiny", 10)] {
        assert!(rig.read(user, "/a", 0..threshold).is_empty());
        let cases = rig.read(user, "/a", 0..20);
        assert_eq!(count(&cases, "threshold"), u64::from(threshold));
        assert_eq!(count(&cases, "requests"), u64::from(threshold) + 20);
    }
}

#[test]
fn a_raised_tier_stands_in_for_a_declaration() {
    let text = watching(VOLUME).replace("limit = '9000/s'", "key = 'user'\nlimit = '70/h'");
    let rig = Rig::new(&text);
    let limits = vec![("all".to_owned(), Some("500/h".parse().unwrap()))];
    let update = AccountUpdate { limits, ..AccountUpdate::default() };
    rig.0.accounts().update("ats", update, ANN).unwrap();
    assert!(rig.read("ats", "/a", 0..500).is_empty());
    assert_eq!(rig.read("other", "/a", 0..61).len(), 1);
}

#[test]
fn a_lowered_tier_does_not_raise_the_threshold() {
    let text = watching(VOLUME).replace("limit = '9000/s'", "key = 'user'\nlimit = '900/h'");
    let rig = Rig::new(&text);
    let limits = vec![("all".to_owned(), Some("500/h".parse().unwrap()))];
    let update = AccountUpdate { limits, ..AccountUpdate::default() };
    rig.0.accounts().update("suspect", update, ANN).unwrap();
    assert_eq!(rig.read("suspect", "/a", 0..61).len(), 1);
}

#[test]
fn a_lowered_threshold_applies_within_half_a_minute() {
    let rig = Rig::new(&watching(VOLUME));
    rig.declare("ada", 100_000);
    assert!(rig.read("ada", "/a", 0..5).is_empty());
    rig.declare("ada", 10);
    let mut cases = rig.read("ada", "/a", 0..200);
    rig.wait(MINUTE / 2);
    cases.extend(rig.0.run_watches());
    assert_eq!(count(&cases, "threshold"), 30);
}

#[test]
fn old_traffic_stops_counting_and_its_memory_is_freed() {
    let rig = Rig::new(&watching(VOLUME));
    for _ in 0..3 {
        assert!(rig.read("ada", "/a", 0..60).is_empty());
        assert_eq!(rig.0.watch_status().accounts, 1);
        rig.wait(HOUR);
    }
    rig.0.run_watches();
    assert_eq!(rig.0.watch_status().accounts, 0);
}

#[test]
fn a_walk_counts_different_ids_in_any_order_and_rereads_are_free() {
    let rig = Rig::new(&watching(WALK));
    for target in ["/wp-json/cvs/#", "/wp-json/cvs/00#/photo", "/?rest_route=/CVS/#"] {
        assert!(rig.read("ada", target, (1..=40).map(|n| n * 7919 % 1000)).is_empty());
    }
    assert_eq!(count(&rig.read("ada", "/wp-json/cvs/#", [5000]), "ids"), 41);
}

#[test]
fn no_spelling_hides_a_walk() {
    let rig = Rig::new(&watching(WALK));
    let spellings = [
        ("ids", "/index.php?rest_route=%2Fcvs%2F#"),
        ("ids", "/wp-json//CVS/#/"),
        ("ids", "/wp-json/cvs/1?id=#"),
        ("ids", "/wp-json/cvs/1?id=1&%69d=#&id=2"),
        ("pages", "/wp-json/cvs?page=#"),
        ("pages", "/wp-json/cvs?page=1&offset=#"),
        ("pages", "/?rest_route=/cvs&+p%61ge=#"),
    ];
    for (user, (measure, target)) in spellings.iter().enumerate() {
        assert_eq!(count(&rig.read(&user.to_string(), target, 1..=50), measure), 50, "{target}");
    }
    for id in 0..50 {
        let overridden = http::Request::post(format!("/wp-json/cvs/{id}?_method=GET"));
        rig.visit("post", overridden.header("authorization", "Basic cG9zdA=="));
        let id_in_body = http::Request::get("/wp-json/cvs/1").header("content-length", "9");
        rig.visit("body", id_in_body.header("authorization", "Basic Ym9keQ=="));
    }
    assert_eq!(rig.0.run_watches().len(), 2);
}

#[test]
fn the_first_pages_of_many_searches_are_no_walk() {
    let rig = Rig::new(&watching(WALK));
    for page in 1..=10 {
        assert!(rig.read("ada", &format!("/wp-json/cvs?q=#&page={page}"), 0..20).is_empty());
    }
}

#[test]
fn samples_hold_no_credential() {
    let rig = Rig::new(&watching(WALK));
    let target = "/wp-json/cvs/7/hush0123456789abcdef0123/a%0Db?page=#&_wpnonce=hush&pin=1234";
    let cases = rig.read("ada", &target.replace("%0D", "%1B"), 1..=11);
    let samples = &cases[0].evidence.samples;
    assert_eq!(samples[0], "GET /cvs/7/.../a%1Bb?page=1&_wpnonce=...&pin=...");
    assert!(!format!("{cases:?}").contains("hush"));
    let cases = rig.read("bob", "/wp-json/cvs/7/hushqzjxkvbwpfm-hushgdtrlnc?page=#", 1..=11);
    assert_eq!(cases[0].evidence.samples[0], "GET /cvs/7/...?page=1");
}

#[test]
fn sensitive_reads_count_only_soon_after_a_login() {
    let rig = Rig::new(&watching(SENSITIVE));
    rig.read("ada.old", "/elsewhere", [0]);
    rig.wait(HOUR);
    assert!(rig.read("ada.old", "/cvs/#", 0..100).is_empty());
    rig.read("ada.new", "/elsewhere", [0]);
    rig.wait(50 * MINUTE);
    assert!(rig.read("ada.new", "/cvs/#", 0..40).is_empty());
    assert_eq!(count(&rig.read("ada.new", "/cvs/#", [0]), "reads"), 41);
}

#[test]
fn a_new_credential_for_each_request_hides_nothing() {
    let rig = Rig::new(&watching(SENSITIVE));
    let cases: Vec<_> =
        (0..400).flat_map(|n| rig.read(&format!("ada.{n}"), "/cvs/#", [n])).collect();
    assert_eq!(count(&cases, "reads"), 41);
}

fn open(folder: &Path, clock: &Clock) -> Rig {
    let text = format!("{}[[watch]]\nname = 'walk'\n{WALK}", watching(SENSITIVE));
    let builder = Limiter::builder(policy(&text)).clock(clock.clone());
    Rig(builder.state_dir(folder).build().unwrap())
}

/// Saved at `START + HOUR`: Ada logged in at `START`, and has just read the CVs from 0 to 29.
/// Never regenerate it: it stands for the files that users already have.
const VERSION_1: &[u8] = include_bytes!("../fixtures/watches-v1");

#[test]
fn a_file_of_version_1_keeps_its_login_and_its_walk() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("watches"), VERSION_1).unwrap();
    let rig = open(folder.path(), &Clock::virtual_at(START + HOUR));
    // Ten are read again. A forgotten login would open a second case.
    assert_eq!(count(&rig.read("ada", "/cvs/#", 20..80), "ids"), 80);
}

#[test]
fn an_api_key_shaped_like_a_token_logs_in_anew_from_each_address() {
    let auth = "[auth.jwt]\nsecret = '0123456789abcdef0123456789abcdef'
        [auth.api_keys]\nheader = 'Authorization'\nkeys.ada = 'SG.a.b'";
    let rig = Rig::new(&watching(SENSITIVE).replace("[auth.vouch]", auth));
    let read_from = |client, reads| {
        let request = || http::Request::get("/cvs/1").header("authorization", "Bearer SG.a.b");
        (0..reads).for_each(|_| _ = rig.send(request(), b"", client));
        rig.0.run_watches()
    };
    read_from(1, 1);
    rig.wait(HOUR);
    assert!(read_from(1, 50).is_empty());
    assert_eq!(count(&read_from(2, 50), "reads"), 50);
}

#[test]
fn a_case_that_was_due_at_a_stop_opens_after_the_start() {
    let folder = tempfile::tempdir().unwrap();
    let start = || {
        let builder = Limiter::builder(policy(&watching(WALK))).clock(Clock::virtual_at(START));
        Rig(builder.state_dir(folder.path()).build().unwrap())
    };
    let rig = start();
    for id in 0..50 {
        rig.visit("ada", http::Request::get(format!("/cvs/{id}")).header("authorization", "a"));
    }
    rig.0.save_for_exit().unwrap();
    drop(rig);
    assert_eq!(count(&start().0.run_watches(), "ids"), 50);
}

#[test]
fn a_restart_forgets_neither_a_login_nor_a_walk() {
    let (folder, clock) = (tempfile::tempdir().unwrap(), Clock::virtual_at(START));
    let start = || open(folder.path(), &clock);
    let rig = start();
    rig.read("ada", "/elsewhere", [0]);
    rig.wait(HOUR);
    rig.read("ada", "/cvs/#", 0..30);
    rig.0.save_for_exit().unwrap();
    drop(rig);
    let cases = start().read("ada", "/cvs/#", 30..80);
    assert_eq!(count(&cases, "ids"), 80);

    std::fs::write(folder.path().join("watches"), "damaged").unwrap();
    assert_eq!(start().read("bob", "/cvs/#", 0..50).len(), 2);
    assert!(folder.path().join("watches.damaged-1").exists());
}

#[test]
fn a_full_inbox_drops_requests_and_counts_them() {
    let rig = Rig::new(&watching(VOLUME).replace("9000/s", "900000/s"));
    let target = format!("/{}?{}", "a".repeat(256), "b".repeat(256));
    let cases = rig.read("ada", &target, 0..30_000);
    let dropped = rig.0.watch_status().dropped;
    assert!(dropped > 0);
    assert_eq!(count(&cases, "requests") + dropped, 30_000);
}
