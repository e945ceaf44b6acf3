//! Counters of each algorithm and kind of key, values under `distinct`, and leases.

use super::rig::{Upgraded, by};
use crate::support::client::call;

const CLIENT: &str = "203.0.113.1";

/// Each of these counters had been charged twice.
fn every_counter_carries_on(site: &Upgraded) {
    for (path, client, quota) in [
        ("/fixed", CLIENT, (5, 2)),
        ("/fixed", "2001:db8::2", (5, 2)),
        ("/sliding", CLIENT, (5, 2)),
        ("/bucket", CLIENT, (5, 2)),
        ("/large", CLIENT, (5_000_000, 4_999_997)),
        ("/global", "203.0.113.99", (5, 2)),
    ] {
        assert_eq!(site.send(&call(&format!("GET {path}")).from(client)).quota(), quota, "{path}");
    }
    for id in ["7", &"x".repeat(70)] {
        let request = by("zoë b", &format!("POST /parts/{id}?page=3")).header("X-Team", "blue");
        let answer = site.send(&request.body("application/json", r#"{"name": "Zoë"}"#));
        assert_eq!(answer.quota(), (5, 2), "{id}");
    }

    let lockout = site.send(&call("GET /lockout").from(CLIENT));
    assert_eq!((lockout.status, lockout.number("retry-after")), (429, 30 * 24 * 3600));
    let preflight = call("OPTIONS /fixed").from(CLIENT).header("Origin", "https://a.example");
    assert_eq!(site.send(&preflight.header("Access-Control-Request-Method", "GET")).status, 429);

    let read = |id| site.send(&call(&format!("GET /distinct/{id}")).from(CLIENT)).status;
    assert_eq!([1, 2, 3].map(read), [200, 200, 429]);
}

#[test]
fn a_lease_in_redis_still_holds() {
    let site = Upgraded::from_redis_dump();
    let status = |client| site.send(&call("GET /concurrent").from(client)).status;
    assert_eq!([CLIENT, "203.0.113.99"].map(status), [429, 200]);
}

on_both_fixtures!(every_counter_carries_on);
