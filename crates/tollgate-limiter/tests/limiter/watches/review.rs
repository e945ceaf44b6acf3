use tollgate_core::time::{HOUR, MINUTE};
use tollgate_limiter::CaseStatus;

use super::{ANN, WALK, count, watching};
use crate::support::Rig;

fn daily_walk(settings: &str) -> String {
    watching(&format!("{}\n{settings}", WALK.replace("/h'", "/d'")))
}

#[test]
fn one_case_is_opened_and_nobody_is_suspended() {
    let rig = Rig::new(&daily_walk(""));
    assert_eq!(rig.read("ada", "/cvs/#?page=#", 0..50).len(), 1);
    assert!(rig.read("ada", "/cvs/#", 50..500).is_empty());
    assert!(!rig.0.accounts().is_suspended("ada"));
}

#[test]
fn a_dismissed_case_comes_back_only_later_and_on_new_evidence() {
    let rig = Rig::new(&daily_walk(""));
    let cases = rig.read("ada", "/cvs/#", 0..50);
    rig.0.cases().dismiss(&cases[0].id, ANN).unwrap();
    rig.wait(2 * HOUR);
    assert!(rig.read("ada", "/cvs/#", 100..140).is_empty());
    let cases = rig.read("ada", "/cvs/#", [140]);
    assert_eq!(count(&cases, "ids"), 41);
    rig.0.cases().dismiss(&cases[0].id, ANN).unwrap();
    rig.wait(MINUTE);
    assert!(rig.read("ada", "/cvs/#", 200..300).is_empty());
}

#[test]
fn abuse_that_ends_within_the_respite_opens_a_case_after_it() {
    let rig = Rig::new(&daily_walk(""));
    rig.0.cases().dismiss(&rig.read("ada", "/cvs/#", 0..50)[0].id, ANN).unwrap();
    rig.wait(MINUTE);
    assert!(rig.read("ada", "/cvs/#", 100..200).is_empty());
    rig.wait(30 * MINUTE);
    assert!(rig.0.run_watches().is_empty());
    rig.wait(30 * MINUTE);
    assert_eq!(count(&rig.0.run_watches(), "ids"), 100);
}

#[test]
fn a_watch_that_suspends_respects_a_reinstatement() {
    let rig = Rig::new(&daily_walk("suspend = true"));
    assert_eq!(rig.read("ada", "/cvs/#", 0..50)[0].status, CaseStatus::Suspended);
    assert!(rig.0.accounts().is_suspended("ada"));
    rig.0.accounts().reinstate("ada", ANN).unwrap();
    rig.wait(2 * HOUR);
    assert!(rig.read("ada", "/cvs/#", 50..70).is_empty());
}

#[test]
fn shadow_mode_opens_a_case_and_suspends_nobody() {
    let rig = Rig::new(&format!("mode = 'shadow'\n{}", daily_walk("suspend = true")));
    assert_eq!(rig.read("ada", "/cvs/#", 0..50)[0].status, CaseStatus::Open);
    assert!(!rig.0.accounts().is_suspended("ada"));
}

#[test]
fn a_reload_keeps_the_counts_and_can_spare_an_account() {
    let rig = Rig::new(&daily_walk(""));
    assert!(["ada", "bob"].iter().all(|user| rig.read(user, "/cvs/#", 0..30).is_empty()));
    rig.reload(&daily_walk("except = 'bob'"));
    assert_eq!(count(&rig.read("ada", "/cvs/#", 30..50), "ids"), 50);
    assert!(rig.read("bob", "/cvs/#", 30..50).is_empty());
}
