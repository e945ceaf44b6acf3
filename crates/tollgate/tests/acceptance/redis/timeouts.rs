//! A call that was given up on is charged once, whether or not it ran.

use redis_servers::{
    Flow::{self, Cut, Hold, Pass, PassUntil},
    Relay, Server, wait_until,
};

use super::rig::{HASTY, PATIENT, instance, ten};

/// A client spends two, then one over a bad network, and `elsewhere` on another instance. Returns
/// the status of the third, and what is left afterwards.
fn third_request(on_failure: &str, [calls, replies]: [Flow; 2], elsewhere: usize) -> (u16, usize) {
    let server = Server::start();
    let (relay, witness) = (Relay::to(&server), instance(&server.url(), PATIENT));
    let site = instance(&relay.url(), &format!("{HASTY}\nstore.on_failure = '{on_failure}'"));
    assert_eq!(site.spend(1, 2), 2);

    relay.set(calls, replies);
    let status = site.send(&ten(1)).status;
    site.await_outage();
    assert_eq!(witness.spend(1, elsewhere), elsewhere);
    relay.set(Pass, Pass);
    site.await_recovery();
    (status, witness.spend(1, 12))
}

#[test]
fn a_call_whose_reply_is_late_is_charged_once() {
    assert_eq!(third_request("local", [Pass, Hold], 2), (200, 5));
}

#[test]
fn a_call_that_arrives_late_is_charged_once() {
    assert_eq!(third_request("local", [Hold, Pass], 2), (200, 5));
}

#[test]
fn a_call_whose_reply_is_lost_is_charged_once() {
    assert_eq!(third_request("local", [Pass, Cut], 2), (200, 5));
}

#[test]
fn a_call_that_is_lost_is_charged_once() {
    assert_eq!(third_request("local", [Cut, Pass], 0), (200, 7));
}

#[test]
fn a_request_refused_for_a_late_reply_spends_nothing() {
    assert_eq!(third_request("refuse", [Pass, Hold], 2), (503, 6));
}

#[test]
fn a_request_refused_for_a_late_call_spends_nothing() {
    assert_eq!(third_request("refuse", [Hold, Pass], 2), (503, 6));
}

#[test]
fn a_report_whose_reply_is_late_is_added_once_and_frees_the_other_shares() {
    let server = Server::start();
    let relay = Relay::to(&server);
    let site = instance(&relay.url(), &format!("{HASTY}\nstore.instances = 2"));
    relay.set(Cut, Cut);
    site.await_outage();
    assert_eq!(site.spend(1, 12), 5);

    let outages = || site.metric("tollgate_store_outages_total", &[]);
    let before = outages();
    relay.set(PassUntil("rl:ten:"), Pass);
    wait_until("the report times out", || outages() > before);
    relay.set(Pass, Pass);
    site.await_recovery();
    assert_eq!(site.spend(1, 12), 5);
}
