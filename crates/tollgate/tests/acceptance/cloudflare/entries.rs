//! What ends up in the list.

use super::rig::{OWN, TESTER, open_state, policy, start_with_bans};
use crate::support::{cloudflare::StandIn, site::Site};

#[test]
fn a_ban_is_listed_until_it_ends() {
    let api = StandIn::start();
    let site = Site::start(&policy(&api, "ban.duration = '3s'", ""));
    site.await_mirror("ok");
    site.earn_ban("203.0.113.7");
    api.await_entries(&["203.0.113.7"]);
    api.await_entries(&[]);
}

#[test]
fn a_lifted_ban_is_removed() {
    let api = StandIn::start();
    let mut site = start_with_bans(&policy(&api, "", ""), &["203.0.113.7/32 2001:db8::/56"]);
    api.await_entries(&["203.0.113.7", "2001:db8::/56"]);
    site.stop();
    open_state(&site.launch).ban_list().lift("203.0.113.7/32".parse().unwrap(), TESTER).unwrap();
    site.start_again();
    api.await_entries(&["2001:db8::/56"]);
}

#[test]
fn a_ban_and_a_lift_by_hand_reach_the_list() {
    let api = StandIn::start();
    let site = Site::start(&policy(&api, "", ""));
    site.ban("198.51.100.0/24", "1h");
    api.await_entries(&["198.51.100.0/24"]);
    site.lift("198.51.100.0/24");
    api.await_entries(&[]);
}

#[test]
fn stale_entries_go_from_every_page_and_other_peoples_stay_untouched() {
    let api = StandIn::start();
    for host in 1..=5 {
        api.account().put(&format!("192.0.2.{host}"), OWN);
        api.account().put(&format!("198.51.100.{host}"), "by hand");
    }
    let foreign = || {
        let mut items = api.account().items.clone();
        items.retain(|_, (_, comment)| comment != OWN);
        items
    };
    let before = foreign();
    let site = start_with_bans(&policy(&api, "", ""), &["198.51.100.5/32 192.0.2.3/32"]);
    api.await_entries(&["192.0.2.3"]);
    site.await_mirror("ok");
    assert_eq!(foreign(), before);
    assert_eq!(api.calls("POST").len() + api.calls("PUT").len(), 0);
}

#[test]
fn an_entry_that_someone_added_since_the_last_round_is_not_taken_over() {
    let api = StandIn::start();
    let site = Site::start(&policy(&api, "", ""));
    site.await_mirror("ok");
    api.account().put("203.0.113.7", "by hand");
    site.earn_ban("203.0.113.7");
    site.earn_ban("203.0.113.8");
    api.await_entries(&["203.0.113.8"]);
}

#[test]
fn ranges_are_cut_to_what_cloudflare_accepts() {
    let api = StandIn::start();
    let bans = ["10.0.0.0/7 2001:db8::1/128 2001:db8::2/128"];
    let site = start_with_bans(&policy(&api, "", ""), &bans);
    site.await_log("narrower than /64");
    site.earn_ban("203.0.113.7");
    api.await_entries(&["10.0.0.0/8", "11.0.0.0/8", "203.0.113.7"]);
    assert_eq!(site.log().matches("narrower than /64").count(), 1);
}

#[test]
fn a_range_allowed_by_a_reload_is_cut_out() {
    let api = StandIn::start();
    let site = start_with_bans(&policy(&api, "", ""), &["192.0.2.0/24"]);
    api.await_entries(&["192.0.2.0/24"]);
    site.reload(&policy(&api, "clients.allow = ['192.0.2.64/26']", ""));
    api.await_entries(&["192.0.2.0/26", "192.0.2.128/25"]);
    site.reload(&policy(&api, "mode = 'shadow'", ""));
    api.await_entries(&[]);
}

#[test]
fn a_full_list_keeps_the_newest_bans_and_says_so() {
    let api = StandIn::start();
    api.account().put("198.51.100.1", "by hand");
    let bans = ["192.0.2.2/32", "192.0.2.3/32", "192.0.2.1/32"];
    let site = start_with_bans(&policy(&api, "", "max_items = 3"), &bans);
    api.await_entries(&["192.0.2.3", "192.0.2.1"]);
    site.await_mirror("oldest entries: 1");
    site.earn_ban("203.0.113.7");
    api.await_entries(&["192.0.2.1", "203.0.113.7"]);
    site.await_mirror("oldest entries: 2");
    site.reload(&policy(&api, "", "max_items = 5"));
    site.await_mirror("ok");
    assert_eq!(api.own_entries().len(), 4);
}
