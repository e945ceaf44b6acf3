use proptest::prelude::*;
use tollgate_core::{BadRequest, Policy, rules::Key};

use crate::support::{CLIENT, policy, rule_match, seeded};

fn keyed(key: &str) -> Policy {
    policy(&format!(
        "auth.api_keys.keys.ann = 'k1'\n\
         [[rule]]\nname = 'a'\nmatch = ['/a/{{id}}', '/*']\nlimit = '5/min'\nkey = {key}"
    ))
}

fn keys(policy: &Policy, request: &str) -> Vec<String> {
    rule_match(policy, request).unwrap().checks.iter().map(|check| check.key.to_string()).collect()
}

#[test]
fn parts_are_joined_in_order() {
    let policy = keyed("['user', 'path.id', 'ip', 'global']");
    assert_eq!(
        keys(&policy, "GET /a/7\nX-API-Key: k1"),
        [format!("user=ann,path=7,{CLIENT},global")]
    );
}

#[test]
fn the_address_stands_in_for_a_missing_or_empty_part() {
    for key in ["'user'", "'path.id'", "'query.q'", "'header.x-team'"] {
        for request in ["GET /b", "GET /b?q\nX-Team:\nX-API-Key: wrong", "GET /a/%20?q=+"] {
            assert_eq!(keys(&keyed(key), request), [CLIENT], "{key} {request}");
        }
    }
}

#[test]
fn two_credentials_are_a_bad_request_and_one_sent_twice_is_not() {
    let policy = keyed("'user'");
    assert_eq!(keys(&policy, "GET /\nX-API-Key: k1\nX-API-Key: k1"), ["user=ann"]);
    let two = rule_match(&policy, "GET /\nX-API-Key: k1\nX-API-Key: k2");
    assert_eq!(two.err(), Some(BadRequest::RepeatedCredential));
}

#[test]
fn a_value_cannot_pose_as_an_address() {
    for key in ["'path.id'", "'query.q'"] {
        assert_ne!(keys(&keyed(key), &format!("GET /a/{CLIENT}?q={CLIENT}")), [CLIENT]);
    }
}

#[test]
fn spellings_of_one_value_share_a_counter() {
    let policy = keyed("'path.id'");
    for id in ["26", "026", "+26", "0x1A", "%231a", "%32%36", "%2026"] {
        assert_eq!(keys(&policy, &format!("GET /a/{id}")), ["path=26"], "{id}");
    }
    assert_eq!(keys(&policy, "GET /a/AbC"), ["path=abc"]);
}

#[test]
fn each_value_of_a_repeated_part_is_charged_once() {
    let policy = keyed("['query.q', 'header.x-team']");
    let alone = ["a", "b"].map(|q| keys(&policy, &format!("GET /?q={q}\nX-Team: t")).remove(0));
    assert_ne!(alone[0], alone[1]);
    assert_eq!(keys(&policy, "GET /?q=a&%71=b&q[]=A\nX-Team: t\nX-Team: T"), alone);
    assert_eq!(keys(&policy, "GET /?q=a&q=b\nX-Team: t\nX-Team: u").len(), 4);
}

#[test]
fn more_than_sixteen_values_are_refused() {
    let policy = keyed("'query.q'");
    let request =
        |count| format!("GET /?{}", (0..count).map(|n| format!("q={n}&")).collect::<String>());
    assert_eq!(keys(&policy, &request(16)).len(), 16);
    assert_eq!(rule_match(&policy, &request(17)).err(), Some(BadRequest::TooManyInterpretations));
}

#[test]
fn query_and_header_values_are_never_kept_in_clear() {
    let key = keys(&keyed("['query.q', 'header.x-team']"), "GET /?q=sesame\nX-Team: sesame");
    assert!(!key[0].contains("sesame"), "{key:?}");
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_printed_key_is_short_plain_and_its_own(id in "(?s).{0,70}", more in "[a,=#%{} \n]") {
        let key = Key::user(&id).to_string();
        let value = &key["user=".len()..];
        prop_assert!(value.len() <= 3 * 64);
        prop_assert!(value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@%".contains(c)), "{}", key);
        prop_assert_ne!(Key::user(&id), Key::user(&format!("{id}{more}")));
    }
}

#[test]
fn a_header_part_is_also_read_as_cgi_spells_it() {
    let policy = keyed("'header.x-team'");
    let real = keys(&policy, "GET /\nX-Team: real").remove(0);
    assert!(keys(&policy, "GET /\nX-Team: decoy\nX_Team: real").contains(&real));
    assert_eq!(keys(&policy, "GET /\nX_Team: real"), [real, CLIENT.to_owned()]);
}

#[test]
fn wordpress_takes_a_path_part_from_the_query_too() {
    let rule = crate::support::rule("a", "/a/{id}", "key = 'path.id'");
    let wordpress = policy(&format!("api.framework = 'wordpress'\n{rule}"));
    assert_eq!(keys(&wordpress, "GET /wp-json/a/8?id=007"), ["path=8", "path=7"]);
    assert_eq!(keys(&policy(&rule), "GET /a/8?id=7"), ["path=8"]);
}

#[test]
fn an_id_too_long_for_an_account_names_no_user() {
    let rule = crate::support::rule("a", "/*", "key = 'user'");
    let settings = format!("clients.trusted_proxies = ['{CLIENT}']\nauth.proxy.header = 'X-User'");
    let policy = policy(&format!("{settings}\n{rule}"));
    let user = |length| {
        rule_match(&policy, &format!("GET /\nX-User: {}", "a".repeat(length))).unwrap().user
    };
    assert!(user(256).is_some() && user(257).is_none());
}
