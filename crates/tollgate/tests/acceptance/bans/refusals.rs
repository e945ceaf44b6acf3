//! "Why this 429?"

use serde_json::{Value, json};

use super::rig::{BYSTANDER, CLIENT, column};
use crate::support::{client::call, site::Site};

pub const POLICY: &str = "
clients.trusted_proxies = ['127.0.0.1']
proxy.workers = 1
rule = [
  { name = 'trial', match = '/trial', limit = '1/h', mode = 'shadow' },
  { name = 'api', limit = '2/h' },
]
";

fn refusal_of(site: &Site, client: &str) -> (String, Value) {
    let answer = site.send(&call("GET /items?key=secret").from(client));
    let id = answer.header("x-request-id").unwrap().to_owned();
    let refusal = site.api(&format!("GET /v1/refusals/{id}")).json();
    (id, refusal)
}

#[test]
fn an_id_gives_the_address_the_rule_and_the_counts() {
    let site = Site::start(POLICY);
    assert_eq!(site.statuses(&call("GET /").from(CLIENT), 2), [200, 200]);
    let (id, refusal) = refusal_of(&site, CLIENT);
    assert_eq!((&refusal["cause"], &refusal["path"]), (&json!("limit"), &json!("/items")));
    assert_eq!(column(&refusal["client"]["steps"], "value"), ["127.0.0.1", CLIENT]);
    let check = &refusal["checks"][0];
    let told = json!([check["rule"], check["rate"], check["key"], check["remaining"]]);
    assert_eq!(told, json!(["api", "2/h", CLIENT, 0]));
    assert_eq!(site.await_log("refused")["request_id"], id);

    site.statuses(&call("GET /").from(CLIENT), 20);
    let (_, repeat) = refusal_of(&site, CLIENT);
    assert_eq!((&repeat["is_repeat"], &repeat["repeats"]), (&json!(true), &json!(12)));

    assert_eq!(site.statuses(&call("GET /trial").from(BYSTANDER), 2), [200, 200]);
    site.ban(BYSTANDER, "1h");
    assert_eq!(refusal_of(&site, BYSTANDER).1["status"], 403);
    let listed = site.api(&format!("GET /v1/refusals?client={BYSTANDER}")).json();
    assert_eq!(column(&listed["refusals"], "cause"), ["ban", "shadow"]);

    site.api("GET /v1/refusals/%C3%A9t%C3%A9").assert_problem(404, "not the id");
    site.api(&format!("GET /v1/refusals/{id}-1")).assert_problem(404, "not the id");
    Site::start(POLICY).api(&format!("GET /v1/refusals/{id}")).assert_problem(404, "another");
}

#[test]
fn a_token_in_a_key_is_neither_recorded_nor_logged() {
    let site = Site::start(
        "rule = [{ name = 'a', match = '/reset/{t}', key = ['ip', 'path.t'], limit = '1/h' }]",
    );
    let reset = call("GET /reset/9f86d081884c7d659a2feaa0c55ad015");
    assert_eq!(site.statuses(&reset, 2), [200, 429]);
    let recorded = site.api("GET /v1/refusals").json()["refusals"][0]["checks"][0]["key"].take();
    assert!(recorded.as_str().unwrap().starts_with("127.0.0.1,path#"), "{recorded}");
    assert_eq!(site.await_log("\"refused\"")["key"], recorded);
}
