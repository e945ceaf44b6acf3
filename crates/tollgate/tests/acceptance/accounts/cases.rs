//! A person's review of cases.

use serde_json::json;
use tollgate_limiter::Evidence;

use super::rig::{account, assert_described, kill, paged, post, texts, with_history};
use crate::support::site::Site;

fn site_with_cases() -> Site {
    with_history("", |limiter| {
        for (account, watch) in [("ada", "walk"), ("bob", "walk"), ("bob", "volume")] {
            let evidence = Evidence {
                summary: "Read 900 ids in order.".to_owned(),
                counts: [("ids".to_owned(), 900)].into(),
                samples: vec!["GET /cv/7?\u{1b}[2J".to_owned()],
                ..Evidence::default()
            };
            assert!(limiter.cases().open(account, watch, evidence.clone()).unwrap().is_some());
            assert!(limiter.cases().open(account, watch, evidence).unwrap().is_none());
        }
    })
}

#[test]
fn a_case_is_read_noted_and_dismissed_for_good() {
    let mut site = site_with_cases();
    let all = site.report(&["case", "list"]);
    assert_eq!(paged(&site, "cases", "id"), texts(&all["cases"], "id"));
    assert_eq!(site.metric("tollgate_cases_open", &[]), 3);
    let id = &texts(&site.report(&["case", "list", "--account", "ada"])["cases"], "id")[0];
    site.printed(&["case", "note", id, &format!("It is our migration.\n{}", "x".repeat(5000))]);
    site.printed(&["case", "dismiss", &id.to_uppercase(), "--reason", "explained"]);
    kill(&mut site);
    site.start_again();

    let shown = site.printed(&["case", "show", id]);
    for text in ["dismissed", "explained", "ids: 900", "GET /cv/7?\\u{1b}", "our migration."] {
        assert!(shown.contains(text), "{shown}");
    }
    assert_eq!(site.metric("tollgate_cases_open", &[]), 2);
    let case = site.report(&["case", "show", id]);
    assert_described(
        &site,
        &[
            ("Cases", &all),
            ("Case", &case),
            ("CaseSummary", &account(&site, "ada")["cases"][0]),
            ("Evidence", &case["evidence"]),
            ("ChangeRecord", &case["decision"]),
            ("Note", &case["notes"][0]),
        ],
    );
    let actions = texts(&site.report(&["audit", "ada"])["events"], "action");
    assert_eq!(actions, ["dismiss", "note", "open_case"]);

    site.api(&format!("POST /v1/cases/{id}/dismiss")).assert_problem(409, "only an open case");
    let note = |text: &str| post(&site, &format!("cases/{id}/notes"), json!({ "text": text }));
    note(" ").assert_problem(400, "empty");
    note(&"x".repeat(10_001)).assert_problem(400, "10,000 bytes");
    site.api("GET /v1/cases/nothing").assert_problem(404, "no case");
    site.api("GET /v1/cases?cursor=x").assert_problem(400, "cursor");
}

#[test]
fn cases_follow_their_accounts_suspension() {
    let site = site_with_cases();
    let accounts =
        |status| texts(&site.report(&["case", "list", "--status", status])["cases"], "account");
    site.printed(&["account", "suspend", "bob"]);
    assert_eq!(accounts("suspended"), ["bob", "bob"]);
    site.printed(&["account", "reinstate", "bob"]);
    assert_eq!(accounts("reinstated"), ["bob", "bob"]);
    assert_eq!(accounts("open"), ["ada"]);
}
