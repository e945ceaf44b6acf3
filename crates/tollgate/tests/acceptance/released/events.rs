//! Bans, strikes, raises, accounts, emails, cases, the origin's tiers and the audit trail.

use serde_json::Value;

use super::rig::{Upgraded, by};
use crate::support::{client::call, eventually};

/// `now` without the fields that were added after `released` was written.
fn with_fields_of(released: &Value, now: &Value) -> Value {
    match (released, now) {
        (Value::Object(released), Value::Object(now)) => now
            .iter()
            .filter_map(|(name, now)| Some((name, with_fields_of(released.get(name)?, now))))
            .collect(),
        (Value::Array(released), Value::Array(now)) if released.len() == now.len() => {
            released.iter().zip(now).map(|(released, now)| with_fields_of(released, now)).collect()
        }
        _ => now.clone(),
    }
}

fn the_admin_api_lists_what_it_did_at_the_release(site: &Upgraded) {
    for (name, length) in [("audit", 33), ("bans", 3), ("accounts", 9), ("cases", 4)] {
        let (released, now) = (site.listed_at_release(name), site.list(name));
        assert_eq!([released.len(), now.len()], [length; 2], "{name}");
        for (released, now) in released.iter().zip(&now) {
            assert_eq!(&with_fields_of(released, now), released, "{name}");
        }
    }
}

fn bans_suspensions_and_changed_limits_are_enforced(site: &Upgraded) {
    let get = |path: &str, client: &str| site.send(&call(&format!("GET {path}")).from(client));
    for banned in ["203.0.113.11", "198.51.100.77", "2001:db8:bad:1::9"] {
        assert_eq!(get("/", banned).status, 403, "{banned}");
    }
    assert_eq!(get("/", "203.0.113.12").status, 200, "its ban was lifted");
    let status = |user| site.send(&by(user, "GET /offers")).status;
    assert_eq!(["suspended", "sent", "reinstated", "open"].map(status), [403, 403, 200, 200]);

    assert_eq!(get("/fixed", "203.0.113.2").quota(), (5, 4), "its counters were reset");
    // The month's tier is raised to 50, and the week's is the policy's again.
    assert_eq!(get("/fixed", "203.0.113.3").quota(), (9, 8));
    assert_eq!(site.send(&by("partner", "GET /offers")).quota(), (300, 297));
    assert_eq!(site.send(&by("former", "GET /offers")).quota(), (100, 99));
    eventually("the origin's tier", || {
        (get("/site", "203.0.113.99").quota().0 == 70).then_some(())
    });
    assert_eq!(get("/site", "203.0.113.1").quota(), (70, 67));
}

fn one_more_strike_earns_a_ban(site: &Upgraded) {
    assert_eq!(site.send(&call("GET /lockout").from("203.0.113.10")).status, 429);
    site.await_ban("203.0.113.10", true);
}

on_both_fixtures!(
    the_admin_api_lists_what_it_did_at_the_release,
    bans_suspensions_and_changed_limits_are_enforced,
    one_more_strike_earns_a_ban,
);
