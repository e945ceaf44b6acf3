//! Patterns, hosts, order, exemptions and preflights.

use tollgate_core::rules::Pattern;

use crate::support::{
    ANY_RULE, assert_charges, error, names, policy, rule, rule_match, rule_match_from,
};

#[test]
fn patterns_read_as_people_type_them() {
    for (text, printed) in [
        ("post  /a", "POST /a"),
        ("GET | HEAD /a/{id}/*", "GET|HEAD /a/{id}/*"),
        ("GET, PUT /a/**", "GET|PUT /a/*"),
        ("* /a//b/", "/a/b/"),
        ("DELETE", "DELETE /*"),
        ("/", "/"),
        ("/caf%C3%A9", "/café"),
        ("/a%20b%1b/%7Bid%7D/%3Aa:b/%2A", "/a%20b%1B/%7Bid%7D/%3Aa:b/%2A"),
    ] {
        assert_eq!(text.parse::<Pattern>().unwrap().to_string(), printed);
    }
}

#[test]
fn a_pattern_that_would_match_something_else_is_an_error() {
    for text in [
        "",
        "a/b",
        "GET/a",
        "/a*",
        "/*/a",
        "/a/:id",
        "/{id}.json",
        "/{a}/{a}",
        "/{}",
        "/a?b=c",
        "/a /b",
        "/a/../b",
        "/a/%2e%2e/b",
        "/a%2Fb",
        "/caf%E9",
        "https://example.org/a",
        "/{id:[0-9]+}",
    ] {
        assert!(text.parse::<Pattern>().is_err(), "{text}");
    }
}

#[test]
fn the_first_rule_that_matches_wins_however_specific_the_others() {
    let rules = [("one", "GET /a/{id}"), ("me", "/a/me"), ("rest", "/a/*"), ("accent", "/café")];
    let policy = policy(&rules.map(|(name, pattern)| rule(name, pattern, "")).concat());
    assert_charges(
        &policy,
        &[
            ("GET /a/me", "one"),
            ("HEAD /A/7/?x=/b", "one"),
            ("PUT /a/me", "me"),
            ("GET /a", "rest"),
            ("GET /a/7/8", "rest"),
            ("GET /caf%C3%A9", "accent"),
            ("GET /ab", ""),
            ("GET /", ""),
        ],
    );
}

#[test]
fn a_rule_that_continues_is_charged_once_even_if_two_of_its_patterns_match() {
    let first = "[[rule]]\nname = 'a'\nmatch = ['/a', '/*']\nlimit = '5/min'\ncontinue = true\n";
    let policy = policy(&format!("{first}{}{ANY_RULE}", rule("b", "/a", "cost = 3")));
    assert_charges(&policy, &[("GET /a", "a b"), ("GET /c", "a all")]);
    let checks = rule_match(&policy, "GET /a").unwrap().checks;
    assert_eq!((checks[0].cost, checks[1].cost), (1, 3));
}

#[test]
fn patterns_lie_under_the_base_path_and_a_rule_without_one_does_not() {
    let text = |pattern| format!("api.base_path = 'v1/'\n{}{ANY_RULE}", rule("a", pattern, ""));
    assert_charges(&policy(&text("/a")), &[("GET /v1/a", "a"), ("GET /a", "all")]);
    assert!(error(&text("/v1/a")).message.contains("repeats `api.base_path`"));
}

#[test]
fn hosts_ignore_case_port_and_a_final_dot() {
    let rules = rule("a", "/*", "host = ['API.example.org', '[::1]']")
        + &rule("b", "/*", "host = '*.example.org'");
    assert_charges(
        &policy(&rules),
        &[
            ("GET /\nHost: api.EXAMPLE.org.:8443", "a"),
            ("GET /\nHost: [::1]:80", "a"),
            ("GET http://api.example.org/\nHost: other.test", "a"),
            ("GET /\nHost: x.api.example.org", "b"),
            ("GET /\nHost: example.org", ""),
            ("GET /\nHost: notexample.org", ""),
            ("GET /", ""),
        ],
    );
}

#[test]
fn a_forwarded_host_counts_only_from_a_trusted_proxy() {
    let rules = rule("a", "/*", "host = 'a.test'") + &rule("b", "/*", "host = 'b.test'");
    let policy = policy(&format!("clients.trusted_proxies = '10.0.0.1'\n{rules}"));
    let request = "GET /\nHost: a.test\nX-Forwarded-Host: x.test, b.test";
    let charged = |from| names(&policy, &rule_match_from(&policy, from, request, "").unwrap());
    assert_eq!([charged("10.0.0.1"), charged("10.0.0.2")], ["a b", "a"]);
}

#[test]
fn only_the_plain_spelling_is_exempt() {
    for framework in ["generic", "spring", "wordpress"] {
        let free = "[[rule]]\nname = 'free'\nmatch = ['GET /health', '/public/*']\nexempt = true\n";
        let policy = policy(&format!("api.framework = '{framework}'\n{free}{ANY_RULE}"));
        for request in ["GET /health", "HEAD /health?x=1", "GET /public/a%20b/"] {
            let rule_match = rule_match(&policy, request).unwrap();
            assert_eq!(
                (rule_match.exempted_by, rule_match.checks.len()),
                (Some(0), 0),
                "{framework} {request}"
            );
        }
        for target in [
            "/Health",
            "/health/",
            "//health",
            "/%68ealth",
            "/health;x",
            "/health.json",
            "/x/../health",
            "/public/../admin",
            "/public/%2e%2e/admin",
            "/public/..;/admin",
            "/public/a%2fb",
            "/public/..%5cadmin",
            "/public/%252e%252e/admin",
        ] {
            assert_charges(&policy, &[(&format!("GET {target}"), "all")]);
        }
        assert_charges(&policy, &[("POST /health?_method=GET", "all")]);
    }
}

#[test]
fn only_a_true_preflight_gets_the_allowance() {
    let cors = "Origin: https://app.test\nAccess-Control-Request-Method: POST";
    assert_charges(
        &policy(ANY_RULE),
        &[
            (&format!("OPTIONS /a\n{cors}"), "cors_preflight"),
            (&format!("OPTIONS /a?_method=POST\n{cors}"), "all"),
            (&format!("POST /a\n{cors}\nX-HTTP-Method-Override: OPTIONS"), "all"),
            ("OPTIONS /a\nOrigin: https://app.test", "all"),
        ],
    );
}

#[test]
fn the_rest_prefix_alone_means_the_api_and_not_the_site() {
    let wordpress = |rules: String| policy(&format!("api.framework = 'wordpress'\n{rules}"));
    let limited = wordpress(rule("api", "/wp-json/*", ""));
    assert_eq!(limited.rules()[0].patterns[0].to_string(), "/wp-json/*");
    assert_charges(
        &limited,
        &[
            ("GET /wp-json", "api"),
            ("GET /fr/wp-json/wp/v2/posts", "api"),
            ("GET /?rest_route=/wp/v2/posts", "api"),
            ("GET /", ""),
            ("GET /wp-content/uploads/logo.png", ""),
        ],
    );
    let exempt = "[[rule]]\nname = 'api'\nmatch = '/wp-json/*'\nexempt = true\n";
    assert_charges(
        &wordpress(exempt.to_owned() + &rule("site", "/*", "")),
        &[
            ("GET /wp-json/wp/v2/posts", ""),
            ("POST /wp-login.php", "site"),
            ("POST /wp-login.php?rest_route=/a", "site"),
        ],
    );
}
