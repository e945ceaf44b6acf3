//! The state folder, which carries counters across restarts and crashes.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, time::Instant};

use rustix::process::Signal;

use crate::support::{
    client::call,
    eventually,
    gateway::{Launch, tollgate},
    origin::Origin,
    process::run,
    quota::assert_counts_down,
    site::{Site, limit_all},
};

const COUNTERS: &str = "tollgate-state/counters";

/// A stopped gateway whose one client had spent its quota.
fn stopped() -> Site {
    let mut site = Site::start(&limit_all("2/h"));
    assert_eq!(site.statuses(&call("GET /"), 3), [200, 200, 429]);
    site.stop();
    site
}

#[test]
fn counters_survive_kill_9_once_they_have_been_saved() {
    let (mut site, since) = (Site::start(&limit_all("1/h")), Instant::now());
    // One request, so that the first save is sure to hold it.
    assert_eq!(site.send(&call("GET /")).status, 200);
    eventually("a periodic save", || site.launch.path(COUNTERS).exists().then_some(()));
    site.signal(Signal::KILL);
    assert!(!site.gateway.await_exit().success());
    site.start_again();
    let refusal = site.send(&call("GET /"));
    assert_eq!(refusal.status, 429);
    assert_counts_down(refusal.number("retry-after"), 3600, since);
}

#[test]
fn a_window_runs_on_while_the_gateway_is_down() {
    let mut site = Site::start(&limit_all("1/s"));
    assert_eq!(site.send(&call("GET /")).status, 200);
    site.stop();
    std::thread::sleep(std::time::Duration::from_millis(1100));
    site.start_again();
    assert_eq!(site.send(&call("GET /")).status, 200);
}

#[test]
fn a_limit_changed_while_stopped_applies_to_the_saved_count() {
    let mut site = stopped();
    site.save(limit_all("3/h"));
    site.start_again();
    assert_eq!(site.statuses(&call("GET /"), 2), [200, 429]);
}

#[test]
fn a_damaged_file_is_kept_aside_and_counting_starts_afresh() {
    let mut site = stopped();
    let good = fs::read(site.launch.path(COUNTERS)).unwrap();
    let mut flipped = good.clone();
    flipped[good.len() - 12] ^= 1;
    let damages = [&flipped[..], &good[..good.len() - 1], b"", b"something else altogether"];
    for (number, damaged) in (1..).zip(damages) {
        fs::write(site.launch.path(COUNTERS), damaged).unwrap();
        site.start_again();
        let aside = format!("{COUNTERS}.damaged-{number}");
        assert_eq!(site.await_log(&aside)["level"], "ERROR");
        assert_eq!(fs::read(site.launch.path(&aside)).unwrap(), damaged);
        assert_eq!(site.statuses(&call("GET /"), 3), [200, 200, 429]);
        site.stop();
    }
}

#[test]
fn a_save_that_a_crash_cut_short_does_not_spoil_the_last_good_one() {
    let mut site = stopped();
    fs::write(site.launch.path("tollgate-state/counters.new"), "tollgate coun").unwrap();
    site.start_again();
    assert_eq!(site.send(&call("GET /")).status, 429);
}

#[test]
fn a_file_from_a_newer_version_is_left_alone() {
    let site = stopped();
    let newer = b"tollgate counters\n\x63\0\0\0";
    fs::write(site.launch.path(COUNTERS), newer).unwrap();
    run(&mut site.launch.command()).assert_says(1, &["newer Tollgate"]);
    assert_eq!(fs::read(site.launch.path(COUNTERS)).unwrap(), newer);
}

#[test]
fn a_second_gateway_cannot_use_the_same_folder() {
    let site = Site::start(&limit_all("1/h"));
    run(&mut site.launch.command()).assert_says(1, &["tollgate-state", "in use"]);
    assert_eq!(site.statuses(&call("GET /"), 2), [200, 429]);
}

#[test]
fn a_new_folder_is_announced_and_is_found_again_from_another_working_directory() {
    const NEW: &str = "new state folder";
    let site = stopped();
    let announced = site.await_log(NEW)["path"].as_str().unwrap().to_owned();
    assert_eq!(
        announced,
        site.launch.path("tollgate-state").canonicalize().unwrap().to_string_lossy()
    );

    let policy = site.launch.path("tollgate.toml");
    let elsewhere = Launch::bare(&site.origin.url()).arguments(&[policy.to_str().unwrap()]);
    let gateway = elsewhere.start();
    assert_eq!(gateway.send(&call("GET /")).status, 429);
    assert!(!elsewhere.path("tollgate-state").exists() && !gateway.log().contains(NEW));
    drop(gateway);

    fs::create_dir(elsewhere.path("tollgate-state")).unwrap();
    let gateway = elsewhere.start();
    assert_eq!(gateway.send(&call("GET /")).status, 200);
    gateway.await_log(NEW);
}

#[test]
fn only_its_owner_can_read_the_state() {
    let site = stopped();
    let mode = |name| fs::metadata(site.launch.path(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["tollgate-state", COUNTERS].map(mode), [0o700, 0o600]);
}

#[test]
fn limits_hold_while_saving_fails_and_the_operator_is_told() {
    let site = Site::start(&limit_all("1/h"));
    // A folder in the way stops even root from writing.
    fs::create_dir(site.launch.path("tollgate-state/counters.new")).unwrap();
    assert_eq!(site.send(&call("GET /")).status, 200);
    assert_eq!(site.await_log("cannot save counters")["level"], "ERROR");
    assert!(site.metric("tollgate_state_save_failures_total", &[]) > 0);
    assert_eq!(site.send(&call("GET /")).status, 429);
}

/// Serves this policy from a new working directory.
fn from_elsewhere(policy: &Launch, origin: &Origin) -> Launch {
    Launch::bare(&origin.url())
        .arguments(&[policy.path("tollgate.toml").to_str().unwrap()])
        .variable("XDG_STATE_HOME", policy.path("home").to_str().unwrap())
}

#[track_caller]
fn command(folder: &Path, policy: &Launch, arguments: &[&str]) -> String {
    let ended = run(tollgate(folder).env("XDG_STATE_HOME", policy.path("home")).args(arguments));
    ended.assert_says(0, &[]);
    ended.stdout
}

#[test]
fn a_policy_has_the_same_state_wherever_it_starts_and_the_commands_find_it() {
    for is_read_only in [false, true] {
        let (origin, policy) = (Origin::start(), Launch::new(&limit_all("9/h"), ""));
        if is_read_only {
            // A file in the way stops even root from making the folder.
            fs::write(policy.path("tollgate-state"), "").unwrap();
        }
        let first = from_elsewhere(&policy, &origin).start();
        command(&first.launch.path(""), &policy, &["ban", "add", "203.0.113.7"]);
        drop(first);

        let second = from_elsewhere(&policy, &origin).start();
        assert_eq!(second.send(&call("GET /").from("203.0.113.7")).status, 403);
        let file = policy.path("tollgate.toml");
        let named = ["ban", "list", "--policy", file.to_str().unwrap()];
        assert!(command(&second.launch.path(""), &policy, &named).contains("203.0.113.7"));
        assert!(command(&policy.path(""), &policy, &["ban", "list"]).contains("203.0.113.7"));
        assert_eq!(policy.path("home").exists(), is_read_only);
    }
}

#[test]
fn a_folder_that_was_left_in_the_working_directory_is_found_from_anywhere_afterwards() {
    let (origin, policy) = (Origin::start(), Launch::new(&limit_all("9/h"), ""));
    let usual = from_elsewhere(&policy, &origin);
    let earlier = usual.clone().arguments(&["--state-dir", "tollgate-state"]).start();
    command(&usual.path(""), &policy, &["ban", "add", "203.0.113.7"]);
    drop(earlier);
    for launch in [usual.clone(), from_elsewhere(&policy, &origin)] {
        assert_eq!(launch.start().send(&call("GET /").from("203.0.113.7")).status, 403);
    }
}

#[test]
fn the_state_of_another_policy_in_the_working_directory_is_left_alone() {
    let site = stopped();
    let other = Launch::new(&limit_all("2/h"), &site.origin.url());
    drop(other.start());
    let here = other.clone().arguments(&[site.launch.path("tollgate.toml").to_str().unwrap()]);
    assert_eq!(here.start().send(&call("GET /")).status, 429);
    assert_eq!(other.start().send(&call("GET /")).status, 200);
}

#[test]
fn state_outlasts_a_deployment_that_moves_a_link_in_the_policys_path() {
    let (origin, files) = (Origin::start(), Launch::new(&limit_all("1/h"), ""));
    let deploy = |release: &str| {
        fs::create_dir(files.path(release)).unwrap();
        fs::copy(files.path("tollgate.toml"), files.path(release).join("tollgate.toml")).unwrap();
        std::os::unix::fs::symlink(release, files.path("next")).unwrap();
        fs::rename(files.path("next"), files.path("current")).unwrap();
    };
    deploy("first");
    let policy = files.path("current/tollgate.toml");
    let launch = Launch::bare(&origin.url()).arguments(&[policy.to_str().unwrap()]);
    let mut site = Site { gateway: launch.start(), origin };
    deploy("second");
    assert_eq!(site.send(&call("GET /")).status, 200);
    site.stop();
    site.start_again();
    assert_eq!(site.send(&call("GET /")).status, 429);
}
