//! The overview, the policy in force, and the newest bans.

use std::fs;

use serde_json::{Value, json};

use super::{
    refusals::POLICY,
    rig::{BYSTANDER, CLIENT, column, with_json},
};
use crate::support::{client::call, eventually, site::Site};

fn sum(series: &Value) -> u64 {
    series.as_array().unwrap().iter().map(|count| count.as_u64().unwrap()).sum()
}

#[test]
fn the_overview_and_the_policy_count_traffic_as_described() {
    let site = Site::start(POLICY);
    site.statuses(&call("GET /").from(CLIENT), 5);
    site.statuses(&call("GET /trial").from(BYSTANDER), 2);
    let overview = eventually("the next step", || {
        let overview = site.api("GET /v1/overview?minutes=60").json();
        let totals = ["allowed", "refused", "shadow_refused"].map(|of| sum(&overview["total"][of]));
        (totals == [4, 3, 1] && overview["busiest"][1]["requests"] == 2).then_some(overview)
    });
    assert_eq!(column(&overview["rules"], "rule"), ["api", "trial"]);
    let leader = json!([{ "client": CLIENT, "kind": "address", "requests": 5, "refused": 3 }]);
    assert_eq!(overview["most_refused"], leader);
    assert_eq!(site.metric("tollgate_decision_duration_seconds_count", &[]), 7);
    site.api("GET /v1/overview?minutes=7").assert_problem(400, "5, 15 or 60");

    fs::write(site.launch.path("tollgate.toml"), "nonsense = true\n").unwrap();
    site.await_log("reload failed");
    let policy = site.api("GET /v1/policy").json();
    assert!(policy["last_reload"]["error"].as_str().unwrap().contains("nonsense"));
    assert_eq!(policy["rules"][1]["counts"]["refused"], 3);
    assert_eq!(site.api("GET /v1/overview").json()["health"][2]["state"], "problem");

    let refusal = site.api("GET /v1/refusals").json()["refusals"][0].take();
    let request = json!({ "method": "GET", "target": "/" });
    let explain = with_json(call("POST /v1/explain").bearer(&site.admin_token()), &request);
    let explanation = explain.send(site.admin).json();
    for list in [&refusal["checks"], &explanation["charges"], &explanation["readings"][0]["rules"]]
    {
        assert!(list[0].is_object(), "an empty list would fit any schema");
    }
    let mut description = site.api("GET /v1/openapi.json").json();
    // So that a field that is not described is an error too.
    for schema in description["components"]["schemas"].as_object_mut().unwrap().values_mut() {
        schema["unevaluatedProperties"] = false.into();
    }
    let mut compiler = boon::Compiler::new();
    compiler.add_resource("urn:api", description).unwrap();
    let mut schemas = boon::Schemas::new();
    for (name, answer) in [
        ("Overview", overview),
        ("Policy", policy),
        ("Refusal", refusal),
        ("Explanation", explanation),
    ] {
        let schema = compiler.compile(&format!("urn:api#/components/schemas/{name}"), &mut schemas);
        schemas.validate(&answer, schema.unwrap()).unwrap();
    }
}

#[test]
fn bans_can_be_paged_newest_first() {
    let site = Site::start(POLICY);
    let addresses = ["203.0.113.9", "203.0.113.1", "203.0.113.5"];
    for address in addresses {
        site.ban(address, "1h");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    let first = site.api("GET /v1/bans?order=newest&limit=2").json();
    assert_eq!(column(&first["bans"], "address"), [addresses[2], addresses[1]]);
    let cursor = first["next_cursor"].as_str().unwrap();
    let rest = site.api(&format!("GET /v1/bans?order=newest&cursor={cursor}")).json();
    assert_eq!(column(&rest["bans"], "address"), [addresses[0]]);
}
