//! `[ban.nftables]`, with the real `nft` and the real kernel.

use std::{
    io::{ErrorKind, Read, Write},
    net::TcpListener,
    time::Instant,
};

use tollgate_core::time::{DAY, Period};
use tollgate_limiter::{Attribution, IpNet, Limiter, Policy};

use super::rig::{PORT, await_layer, earn_refusals, facing_peers, policy, readiness};
use crate::support::{
    client::{Wire, call},
    eventually,
    gateway::Launch,
    namespaces::{Isolated, isolated},
    peer::{Peer, SILENCE, peers},
    site::Site,
};

const OTHER_PORT: u16 = 2222;
const WHO: Attribution = Attribution { by: "test", reason: "" };

fn guarding(settings: &str) -> String {
    policy(&format!("ban.nftables.ports = [{PORT}]\n{settings}"))
}

/// Opens the state folder of a gateway that is not running.
fn state(launch: &Launch) -> Limiter {
    let policy = Policy::parse("test", &policy(""), &()).unwrap();
    let clock = tollgate_limiter::Clock::virtual_at(jiff::Timestamp::now().as_millisecond() as u64);
    Limiter::builder(policy)
        .taking_on(tollgate_limiter::Duty::ALL)
        .clock(clock)
        .state_dir(launch.path("tollgate-state"))
        .build()
        .unwrap()
}

fn start_with_bans(settings: &str, networks: &[&str]) -> Site {
    let networks: Vec<IpNet> = networks.iter().map(|network| network.parse().unwrap()).collect();
    let site = Site::with(&guarding(settings), |launch| {
        state(&launch).ban_list().add(&networks, Some(Period(3650 * DAY)), WHO).unwrap();
        facing_peers(launch)
    });
    await_layer(&site, "nftables", "ok");
    site
}

#[track_caller]
fn await_rules(inside: &Isolated, text: &str, is_there: bool) {
    eventually(&format!("`{text}` in the rules to be {is_there}"), || {
        (inside.try_run("nft list ruleset").ok()?.contains(text) == is_there).then_some(())
    });
}

#[track_caller]
fn assert_served(peer: Peer) {
    assert_eq!(peer.connect(PORT).send(&call("GET /")).status, 200);
}

#[test]
fn the_51st_refusal_closes_the_guarded_port_to_that_peer_alone() {
    isolated(|inside| {
        let [offender, bystander] = peers(inside, ["198.51.100.7", "198.51.100.8"]);
        let _other_service = TcpListener::bind(("::", OTHER_PORT)).unwrap();
        let site = start_with_bans("ban.after = '50/h'", &[]);
        let mut open = offender.connect(PORT);
        earn_refusals(&mut open, 50);
        assert_served(offender);
        let mut idle = offender.connect(PORT);
        assert_eq!(open.send(&call("GET /limited")).status, 429);
        offender.await_drop(PORT);

        // The gateway would answer 403.
        idle.0.get_mut().write_all(&call("GET /").bytes()).unwrap();
        idle.0.get_ref().set_read_timeout(Some(SILENCE)).unwrap();
        assert_eq!(idle.0.read(&mut [0]).map_err(|why| why.kind()), Err(ErrorKind::WouldBlock));
        assert_served(bystander);
        offender.connect(OTHER_PORT);
        assert_eq!(site.metric("tollgate_ban_layer_failures_total", &[]), 0);
    });
}

#[test]
fn a_ban_runs_out_in_the_kernel_after_the_gateway_has_stopped() {
    isolated(|inside| {
        let [offender] = peers(inside, ["2001:db8:1:100::7"]);
        let mut site = start_with_bans("ban.after = '2/min'\nban.duration = '10s'", &[]);
        let (mut wire, before_ban) = (offender.connect(PORT), Instant::now());
        earn_refusals(&mut wire, 3);
        drop(wire);
        offender.await_drop(PORT);
        site.stop();
        let _successor = TcpListener::bind(("::", PORT)).unwrap();
        await_rules(inside, "2001:db8:1:100:: timeout", false);
        assert!(before_ban.elapsed().as_millis() >= 9900, "the ban ended early");
        offender.connect(PORT);
        await_rules(inside, "table inet tollgate", true);
    });
}

#[test]
fn a_client_is_served_when_its_ban_ends_and_can_be_banned_again() {
    isolated(|inside| {
        let [offender] = peers(inside, ["198.51.100.7"]);
        let site = start_with_bans("ban.after = '2/min'\nban.duration = ['10s', '1h']", &[]);
        earn_refusals(&mut offender.connect(PORT), 3);
        offender.await_drop(PORT);
        await_rules(inside, "198.51.100.7 timeout", false);
        eventually("service", || {
            (offender.connect(PORT).send(&call("GET /")).status == 200).then_some(())
        });
        let mut proxy = Wire::connect(([127, 0, 0, 1], PORT).into());
        (0..3).for_each(|_| drop(proxy.send(&call("GET /limited").from("198.51.100.7"))));
        offender.await_drop(PORT);
        assert_eq!(site.metric("tollgate_ban_layer_failures_total", &[]), 0);
    });
}

#[test]
fn overlapping_bans_hold_and_spare_protected_addresses() {
    isolated(|inside| {
        let addresses = ["198.51.100.70", "2001:db8:1::7", "198.51.100.9", "2001:db8:1::9"];
        let [banned_v4, banned_v6, allowed_v4, allowed_v6] = peers(inside, addresses);
        let _site = start_with_bans(
            "clients.allow = ['198.51.100.9', '2001:db8:1::9']",
            &[
                "0.0.0.0/0",
                "198.51.100.0/25",
                "198.51.100.9/32",
                "2001:db8::/45",
                "2001:db8:1::/56",
            ],
        );
        [banned_v4, banned_v6].iter().for_each(|peer| peer.await_drop(PORT));
        [allowed_v4, allowed_v6].into_iter().for_each(assert_served);
    });
}

#[test]
fn a_ban_and_a_lift_by_hand_reach_the_kernel() {
    isolated(|inside| {
        let [peer] = peers(inside, ["198.51.100.7"]);
        let site = start_with_bans("", &[]);
        site.ban("198.51.100.7", "1h");
        peer.await_drop(PORT);
        site.lift("198.51.100.7");
        await_rules(inside, "198.51.100.7 timeout", false);
        assert_served(peer);
    });
}

#[test]
fn the_table_is_reconciled_at_start_and_restored_when_it_is_lost() {
    isolated(|inside| {
        let [lifted, kept] = peers(inside, ["198.51.100.7", "198.51.100.70"]);
        inside.run("nft add table inet neighbour");
        let mut site = start_with_bans("", &["198.51.100.7/32", "198.51.100.64/27"]);
        site.stop();
        await_rules(inside, "198.51.100.7 timeout", true);
        state(&site.launch).ban_list().lift("198.51.100.7/32".parse().unwrap(), WHO).unwrap();
        site.start_again();
        await_layer(&site, "nftables", "ok");
        assert_served(lifted);
        for command in ["delete", "flush"] {
            inside.run(&format!("nft {command} table inet tollgate"));
            kept.await_drop(PORT);
        }
        await_rules(inside, "table inet neighbour", true);
    });
}

#[test]
fn the_table_follows_reloads() {
    isolated(|inside| {
        let [peer] = peers(inside, ["198.51.100.7"]);
        let site = start_with_bans("", &["198.51.100.7/32"]);
        site.reload(&guarding("mode = 'shadow'"));
        await_rules(inside, "198.51.100.7 timeout", false);
        assert_served(peer);
        site.reload(&guarding(""));
        peer.await_drop(PORT);
        site.reload(&guarding("clients.allow = ['198.51.100.7']"));
        assert_served(peer);
        site.reload(&guarding("ban.nftables.table = 'tollgate_2'"));
        await_rules(inside, "table inet tollgate_2", true);
        await_rules(inside, "table inet tollgate {", false);
        site.reload(&policy(""));
        await_rules(inside, "table", false);
        eventually("the layer to go", || readiness(&site)["ban_layers"].is_null().then_some(()));
    });
}
