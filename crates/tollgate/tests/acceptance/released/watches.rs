//! What the watches saw, and a post to a webhook that had not finished.

use serde_json::Value;

use super::rig::Upgraded;
use crate::support::{client::call, eventually};

/// Each account had reached three, of a threshold of four. Reading an id or a page again is free.
fn each_kind_of_watch_counts_on(site: &Upgraded) {
    let walks: [(_, _, &[_]); 4] = [
        ("walker", "ids", &["/walk/1", "/walk/4", "/walk/5"]),
        ("pager", "pages", &["/walk?page=1", "/walk?page=4", "/walk?page=5"]),
        ("flooder", "requests", &["/volume"; 2]),
        ("thief", "reads", &["/sensitive"; 2]),
    ];
    for (user, _, targets) in walks {
        for target in targets {
            // Another address is a new login. The stored one would seem decades old by 2090.
            let request = call(&format!("GET {target}")).from("192.0.2.2").header("X-User", user);
            assert_eq!(site.send(&request).status, 200);
        }
    }
    for (user, count, _) in walks {
        let is_theirs = |case: &Value| case["account"] == user;
        let case = eventually(user, || site.list("cases").into_iter().find(is_theirs));
        assert_eq!(case["evidence"]["counts"][count], 5, "{case}");
    }
}

#[test]
fn an_unfinished_post_is_sent() {
    let site = Upgraded::from_state_folder();
    let (_, body) = eventually("the post", || site.webhook.seen().pop());
    let case: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!([&case["account"], &case["watch"]], ["open", "posted"]);
}

on_both_fixtures!(each_kind_of_watch_counts_on);
