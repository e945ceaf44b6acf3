//! Accounts by API and by command.

use serde_json::json;

use super::rig::{
    SOMEONE, account, assert_described, by_user, escaped, paged, policy, post, texts, with_history,
};
use crate::support::site::Site;

#[test]
fn an_id_is_any_text() {
    let site = Site::start(&policy(""));
    let mut ids = ["a/suspend", "<b>é</b>?x#y", "..", ".", "-", "%2F +", "a\r\n\u{1b}[2J"];
    for id in ids {
        assert_eq!(site.report(&["account", "suspend", id])["id"], id);
        assert!(account(&site, &escaped(id))["suspension"].is_object(), "{id}");
        assert_eq!(site.send(&by_user(id)).status, 403, "{id}");
        assert!(!site.printed(&["account", "show", id]).contains(['\r', '\u{1b}']));
    }
    assert_eq!(site.send(&by_user("a")).status, 200);
    assert!(!site.printed(&["account", "list"]).contains(['\r', '\u{1b}']));
    ids.sort_unstable();
    assert_eq!(paged(&site, "accounts", "id"), ids);
    assert_eq!(site.api("POST /v1/accounts/a%2Fsuspend/reinstate").status, 200);
    assert_eq!(texts(&site.report(&["account", "list", "--suspended"])["accounts"], "id").len(), 6);
    assert_eq!(site.metric("tollgate_accounts_suspended", &[]), 6);
}

#[test]
fn a_wrong_change_is_refused_whole() {
    let site = Site::start(&policy(""));
    for (body, status, cause) in [
        (json!({}), 400, "nothing to change"),
        (json!({ "contact": "ada" }), 400, "not an email address"),
        (json!({ "contact": "a@example.org, b@example.org" }), 400, "not an email address"),
        (json!({ "contact": "a@example.org\r\nBcc: b@example.org" }), 400, "not an email address"),
        (json!({ "language": "de" }), 400, "en or fr"),
        (json!({ "declared_use": "x".repeat(1001) }), 400, "1,000 bytes"),
        (json!({ "hourly_peak": 5, "for": "1d" }), 400, "needs a limit"),
        (json!({ "hourly_peak": 5, "limits": { "read_huor": "5/h" } }), 400, "`read_hour`?"),
        (json!({ "limits": { "read_hour": "5/min" } }), 400, "keeps its window"),
        (json!({ "limits": { "read_hour": null } }), 409, "no rate of its own"),
        (json!({ "email": "a@example.org" }), 400, "unknown field"),
    ] {
        post(&site, "accounts/ada", body).assert_problem(status, cause);
    }
    site.api("POST /v1/accounts/ada/reinstate").assert_problem(409, "not suspended");
    site.api(&format!("POST /v1/accounts/{}/suspend", "x".repeat(257))).assert_problem(400, "256");
    site.run(&["account", "set", "ada"]).assert_says(2, &["--limit"]);
    site.run(&["account", "set", "ada", "--contact", "x"]).assert_says(2, &["email address"]);
    assert_eq!(site.printed(&["account", "list"]), "No accounts.\n");
}

#[test]
fn details_a_suspension_and_the_audit_trail_are_shown() {
    let site = with_history("", |limiter| {
        let tiers = [("read_day".to_owned(), "2000/d".parse().unwrap())];
        limiter.quotas().set_site_tiers(tiers.into(), SOMEONE).unwrap();
    });
    let run = |line: &str| site.printed(&Vec::from_iter(line.split(' ')));
    run("account set ada --contact ada@example.org --language FR --use sync --peak 500");
    run("account set ada --peak 0 --limit read_hour=200/h --for 30d");
    run("account suspend ada --reason scraping");
    site.run(&["account", "suspend", "ada"]).assert_says(1, &["already suspended"]);
    assert!(run("usage ada").contains("by admin: scraping"));
    let (ada, all) = (account(&site, "ada"), site.report(&["account", "list"]));
    let details = ["contact", "language", "declared_use", "hourly_peak"].map(|name| &ada[name]);
    assert_eq!(json!(details), json!(["ada@example.org", "fr", "sync", null]));
    assert_described(
        &site,
        &[
            ("Accounts", &all),
            ("Account", &ada),
            ("OwnLimit", &ada["limits"][0]),
            ("Suspension", &ada["suspension"]),
            ("MailStatus", &ada["suspension"]["mail"]),
        ],
    );
    run("account reinstate ada");
    assert_eq!(site.send(&by_user("ada")).status, 200);

    let events = &site.report(&["audit"])["events"];
    let actions = ["reinstate", "suspend", "limit", "describe", "describe", "tiers"];
    assert_eq!(texts(events, "action"), actions);
    let details = texts(events, "detail");
    assert_eq!(details[2..4], ["read_hour=200/h", "hourly_peak cleared"]);
    assert!(details[5].starts_with("read_day=2000/"));
    assert_eq!(events[2]["until"], ada["limits"][0]["until"]);
}

#[test]
fn a_suspension_that_is_refused_leaves_the_contact_alone() {
    let (site, reason) = (Site::start(&policy("")), "a".repeat(1001));
    let suspend = ["account", "suspend", "ada", "--contact", "a@example.org", "--reason", &reason];
    site.run(&suspend).assert_says(1, &["reason"]);
    assert_eq!(account(&site, "ada")["contact"], account(&site, "bob")["contact"]);
}
