use proptest::prelude::*;
use tollgate_core::{BadRequest, Policy};

use crate::support::{
    ANY_RULE, CLIENT, assert_charges, names, policy, rule, rule_match, rule_match_from, seeded,
};

fn site(framework: &str) -> Policy {
    let rules = rule("login", "POST /auth/login", "") + &rule("remove", "DELETE /item", "");
    policy(&format!("api.framework = '{framework}'\n{rules}{ANY_RULE}"))
}

#[test]
fn every_spelling_of_a_path_is_charged_to_its_rule() {
    for framework in ["generic", "spring"] {
        let policy = site(framework);
        for target in [
            "/AUTH/Login",
            "/auth/login/",
            "//auth///login",
            "/auth/%6cogin",
            "/auth%2Flogin",
            "/auth%5clogin",
            "/auth;a=b/login;jsessionid=1",
            "/auth/./login",
            "/x/%2e%2E/auth/login",
            "/../auth/login",
            "/auth/x/..;/login",
            "/auth/x//../login",
            "/auth//../login",
            "http://other.test/auth/login",
        ] {
            let charged = names(&policy, &rule_match(&policy, &format!("POST {target}")).unwrap());
            assert!(
                ["login", "login all"].contains(&charged.as_str()),
                "{framework} {target}: {charged}"
            );
        }
        assert_charges(
            &policy,
            &[
                ("POST /auth/login", "login"),
                ("post /auth/login", "login"),
                ("POST /auth/logins", "all"),
                ("POST /auth/%256cogin", "all"),
                ("POST /x?/auth/login", "all"),
            ],
        );
    }
}

#[test]
fn only_spring_drops_a_suffix() {
    assert_charges(&site("spring"), &[("POST /auth/login.json", "login all")]);
    assert_charges(&site("generic"), &[("POST /auth/login.json", "all")]);
}

#[test]
fn generic_charges_the_real_method_and_any_override() {
    assert_charges(
        &site("generic"),
        &[
            ("GET /item?_method=delete", "remove all"),
            ("POST /item\nX-HTTP-Method-Override: PUT, DELETE", "remove all"),
            ("POST /item\nX-HTTP-Method: DELETE", "remove all"),
            ("POST /item\nX-Method-Override: DELETE", "remove all"),
            ("DELETE /item?_method=GET", "remove all"),
        ],
    );
}

#[test]
fn spring_lets_only_a_post_become_a_put_patch_or_delete() {
    let policy = site("spring");
    assert_charges(
        &policy,
        &[
            ("POST /item?_method=delete", "remove all"),
            ("GET /item?_method=DELETE", "all"),
            ("POST /auth/login?_method=GET", "login"),
            ("POST /item\nX-HTTP-Method-Override: DELETE", "all"),
        ],
    );
    for (media_type, body) in [
        ("application/x-www-form-urlencoded", "a=b&%5Fmethod=%44ELETE&c"),
        (
            "multipart/form-data; boundary=b",
            "--b\r\nContent-Disposition: form-data; name=\"_method\"\r\n\r\nDELETE\r\n--b--",
        ),
    ] {
        let rule_match = rule_match_from(
            &policy,
            CLIENT,
            &format!("POST /item\nContent-Type: {media_type}"),
            body,
        );
        assert_eq!(names(&policy, &rule_match.unwrap()), "remove all");
    }
}

#[test]
fn a_read_with_an_override_is_not_safe_to_send_twice() {
    let is_safe = |request| rule_match(&site("generic"), request).unwrap().is_safe;
    assert_eq!(["GET /a", "PUT /a", "GET /a?_method=POST"].map(is_safe), [true, false, false]);
}

#[test]
fn a_nul_is_refused_only_when_the_policy_is_enforced() {
    for (mode, expected) in
        [("enforce", Some(BadRequest::NulInPath)), ("shadow", None), ("off", None)]
    {
        assert_eq!(
            rule_match(&policy(&format!("mode = '{mode}'\n{ANY_RULE}")), "GET /a%00").err(),
            expected
        );
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_target_escapes_a_rule_that_matches_everything(
        framework in "generic|spring|wordpress",
        target in r"/(/|\.|\.\.|;|%2f|%5c|%2e|%0a|%|%ff|a|wp-json|index\.php|\?|rest_route=|&){0,12}",
    ) {
        let policy = policy(&format!("api.framework = '{framework}'\n{ANY_RULE}"));
        match rule_match(&policy, &format!("GET {target}")) {
            Ok(rule_match) => prop_assert_eq!(names(&policy, &rule_match), "all"),
            Err(why) => prop_assert_ne!(why, BadRequest::NulInPath),
        }
    }
}
