//! Raising an address for a time.

use redis_servers::Server;
use serde_json::json;

use super::{
    refusals::POLICY,
    rig::{BYSTANDER, CLIENT, column},
};
use crate::support::{client::call, eventually, site::Site};

#[test]
fn a_raise_applies_to_the_count_so_far_and_outlives_a_restart() {
    let mut site = Site::start(POLICY);
    let ask = call("GET /").from(CLIENT);
    assert_eq!(site.statuses(&ask, 3), [200, 200, 429]);
    let said = site.printed(&["usage", CLIENT, "--limit", "api=4/h", "--for", "1h"]);
    assert!(said.contains("api goes back to 2/h"), "{said}");
    assert_eq!(site.send(&ask).status, 200);
    assert_eq!(site.statuses(&call("GET /").from(BYSTANDER), 3), [200, 200, 429]);
    site.stop();
    site.start_again();
    assert_eq!(site.statuses(&ask, 2), [200, 429]);
    let tier = site.report(&["usage", CLIENT, "--remove-limit", "api"])["tiers"][1].take();
    assert_eq!((&tier["limit"], &tier["own_until"]), (&json!(2), &json!(null)));
    assert_eq!(
        column(&site.report(&["audit", CLIENT])["events"], "action"),
        ["remove_limit", "limit"]
    );

    for (client, limit, lasting, cause) in [
        (CLIENT, "apo=4/h", "1h", "no rule that counts by address"),
        (CLIENT, "api=4/min", "1h", "keeps its window"),
        (CLIENT, "api=4/h", "400d", "366 days"),
        ("ada", "api=4/h", "1h", "account set"),
        ("..", "api=4/h", "1h", "account set"),
        (CLIENT, "x\x1b[31m=4/h", "1h", r"x\u{1b}[31m"),
    ] {
        site.run(&["usage", client, "--limit", limit, "--for", lasting]).assert_says(1, &[cause]);
    }
    let both = ["usage", CLIENT, "--limit", "api=4/h", "--for", "1h", "--remove-limit", "api"];
    site.run(&both).assert_says(1, &["named twice"]);
}

#[test]
fn a_raise_reaches_other_instances() {
    let server = Server::start();
    let policy = format!("store.url = '{}'\nstore.timeout = '10s'\n{POLICY}", server.url());
    let (here, there) = (Site::start(&policy), Site::start(&policy));
    let ask = call("GET /").from("2001:db8::1");
    assert_eq!(there.statuses(&ask, 4), [200, 200, 429, 429]);
    here.printed(&["usage", "2001:db8::2", "--limit", "api=3/h", "--for", "1h"]);
    eventually("news of the raise", || (there.send(&ask).status == 200).then_some(()));
    assert_eq!(here.send(&ask).status, 429);
    assert!(there.metric("tollgate_store_duration_seconds_count", &[]) >= 3);
}
