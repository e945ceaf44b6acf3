//! The example policies against the tables of observed requests, with a mock origin.

use super::{
    diamond,
    rows::{self, Spelling},
};
use crate::support::{
    client::Wire,
    gateway::{Gateway, Launch},
    origin::Origin,
};

/// Sends each row from an address of its own, and gives those that were answered with 400.
fn check(
    gateway: &Gateway,
    origin: &Origin,
    rows: Vec<(Spelling, String)>,
    rule_of: fn(&str) -> &str,
) -> Vec<Spelling> {
    let mut refused = Vec::new();
    for (number, (spelling, handler)) in rows.into_iter().enumerate() {
        let (name, rule) = (spelling.name(), format!("rule=\"{}\"", rule_of(&handler)));
        let charged =
            || gateway.metric("tollgate_rule_requests_total", &[&rule, "outcome=\"allowed\""]);
        let (before, forwarded) = (charged(), origin.seen().len());
        let answer =
            spelling.send(Wire::connect(gateway.address), &format!("203.0.113.{number}"), "-");
        if answer.status == 400 {
            assert_eq!(origin.seen().len(), forwarded, "{name}");
            refused.push(spelling);
            continue;
        }
        assert_eq!((answer.status, charged()), (200, before + 1), "{name} should cost {rule}");
        let (head, body) = &origin.seen()[forwarded];
        // An absolute target's host moves to the Host header.
        let line = spelling.line.replace(" http://127.0.0.1:19000/", " /");
        assert_eq!(format!("{} {}", head.method, head.uri), line);
        assert_eq!(*body, spelling.body, "{name}");
    }
    refused
}

#[test]
fn every_spelling_that_wordpress_routes_costs_its_handlers_rule() {
    let origin = Origin::start();
    let refused =
        check(&diamond(&origin.url()), &origin, rows::wordpress(), |handler| match handler {
            "POST /diamond/v1/auth/login" => "auth",
            "POST /diamond/v1/offres/{id}/track-view" => "track_view",
            "GET /diamond/v1/offres" | "POST /diamond/v1/offres" => "anon",
            _ => panic!("no rule is known for {handler}"),
        });
    for spelling in refused {
        let body = String::from_utf8_lossy(&spelling.body).replace('.', "_");
        assert!(body.contains("rest_route"), "{} should be let through", spelling.name());
    }
}

#[test]
fn every_spelling_that_tomcat_routes_costs_its_handlers_rule() {
    let origin = Origin::start();
    let gateway =
        Launch::new(include_str!("../../../../../examples/hive.toml"), &origin.url()).start();
    let refused = check(&gateway, &origin, rows::tomcat(), |handler| match handler {
        "POST /v1/api/auth/login" => "auth_crit",
        "GET /v1/api/offres/search" => "search",
        _ => panic!("no rule is known for {handler}"),
    });
    assert_eq!(refused.iter().map(Spelling::name).collect::<Vec<_>>(), [""; 0]);
}

/// A server that lets underscores through gives PHP one name for all of these.
#[test]
fn a_method_override_is_counted_with_any_mix_of_dashes_and_underscores() {
    let origin = Origin::start();
    let names = ["X_HTTP_METHOD_OVERRIDE", "X-HTTP_Method-Override", "X_HTTP-Method_Override"];
    let rows = names.map(|name| {
        (Spelling::new("GET /wp-json/diamond/v1/auth/login").header(name, "POST"), String::new())
    });
    assert!(check(&diamond(&origin.url()), &origin, rows.into(), |_| "auth").is_empty());
}
