//! Looking at a client's counters, and resetting them.

use redis_servers::Server;
use serde_json::Value;

use super::rig::{BYSTANDER, CLIENT, column, hive_on, register};
use crate::support::{
    client::call,
    eventually,
    site::{HIVE, Site},
};

fn registrations(site: &Site, client: &str) -> Value {
    let usage = site.report(&["usage", client]);
    let mut tiers = usage["tiers"].as_array().unwrap().iter();
    tiers.find(|tier| tier["rule"] == "register").unwrap().clone()
}

#[test]
fn looking_spends_nothing() {
    let server = Server::start();
    for site in [Site::start(HIVE), hive_on(&server)] {
        assert_eq!(registrations(&site, CLIENT)["resets_in"], Value::Null);
        site.send(&register(CLIENT));
        for _ in 0..4 {
            let tier = registrations(&site, CLIENT);
            assert!(tier["used"] == 1 && tier["remaining"] == 2, "{tier}");
        }
        assert_eq!(site.admitted(&[register(CLIENT)], 4), 2);
        assert_eq!(site.report(&["usage", CLIENT])["strikes"], 2);
    }
}

#[test]
fn a_reset_frees_one_client_on_both_instances() {
    let server = Server::start();
    let (a, b) = (hive_on(&server), hive_on(&server));
    for client in [CLIENT, BYSTANDER] {
        assert_eq!(a.admitted(&[register(client)], 4) + b.admitted(&[register(client)], 4), 3);
    }
    assert!(a.printed(&["usage", CLIENT, "--reset"]).contains("is reset"));
    eventually("the news", || (b.report(&["usage", CLIENT])["strikes"] == 0).then_some(()));
    assert_eq!(b.admitted(&[register(CLIENT)], 2), 2);
    assert_eq!(a.admitted(&[register(CLIENT)], 2), 1);
    assert_eq!(b.admitted(&[register(BYSTANDER)], 1), 0);
}

#[test]
fn any_address_of_an_ipv6_prefix_names_it() {
    let site = Site::start(HIVE);
    site.send(&register("2001:db8:0:1::1"));
    assert_eq!(registrations(&site, "2001:db8::/56")["used"], 1);
    site.printed(&["ban", "add", "2001:db8:0:2::2"]);
    site.printed(&["usage", "2001:db8:0:3::3", "--reset"]);
    assert_eq!(registrations(&site, "2001:db8::4")["used"], 0);
    assert_eq!(site.report(&["usage", "2001:db8::5"])["ban"]["address"], "2001:db8::/56");
    assert_eq!(
        column(&site.report(&["audit", "2001:db8::6"])["events"], "action"),
        ["reset", "ban"]
    );
    site.run(&["usage", "2001:db8::/32"]).assert_says(1, &["name an address"]);
}

#[test]
fn a_user_is_found_whatever_the_id_holds() {
    let site = Site::start(
        "auth.api_keys.keys = { 'a/b c?%é' = 'first-key-0123456789', '10.0.0.1' = 'second-key-0123456789', '..' = 'third-key-0123456789' }
         [[rule]]\nname = 'read'\nwhen = 'authenticated'\nkey = 'user'\nlimit = '1/h'",
    );
    for (key, id) in
        [("first", &["a/b c?%é"][..]), ("second", &["10.0.0.1", "--user"]), ("third", &[".."])]
    {
        let read = call("GET /").header("X-API-Key", &format!("{key}-key-0123456789"));
        assert_eq!(site.statuses(&read, 2), [200, 429]);
        let usage = site.report(&[&["usage"], id].concat());
        assert!(usage["client"] == id[0] && usage["tiers"][0]["used"] == 1, "{usage}");
        site.printed(&[&["usage", "--reset"], id].concat());
        assert_eq!(site.statuses(&read, 2), [200, 429]);
    }
}

#[test]
fn a_mistyped_address_is_not_reset_as_a_user() {
    let by_user = Site::start(
        "auth.api_keys.keys = { ada = 'first-key-0123456789' }
         rule = [{ name = 'read', key = 'user', limit = '1/h' }]",
    );
    for typed in ["127.0.0.1:80", "203.0.113.07", "[2001:db8::1]:80"] {
        by_user.run(&["usage", typed, "--reset"]).assert_says(1, &[typed, "not an address"]);
    }
    by_user.printed(&["usage", "203.0.113.07", "--reset", "--user"]);
    let by_address = Site::start("rule = [{ name = 'all', limit = '1/h' }]");
    by_address.run(&["usage", "localhost", "--reset"]).assert_says(1, &["not an address"]);
}
