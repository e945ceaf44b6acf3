//! Policies that need more than a request's head.

use super::listener::asking;
use crate::support::{
    client::call,
    gateway::Launch,
    origin::Origin,
    process::run,
    site::{DIAMOND, Site, limit_all},
};

const WORDPRESS: &str = "api.framework = 'wordpress'\ndecision.wordpress_plugin = true";

fn policy(settings: &str, options: &str) -> String {
    format!("{settings}\n{}{options}\n", limit_all("1/h"))
}

#[test]
fn what_the_listener_cannot_see_is_refused_at_start() {
    let refused = [
        (policy("", "key = 'body.email'"), "body.email"),
        (policy("", "distinct = 'body.id'"), "body.id"),
        (policy("", "refund_on = [401]"), "refund_on"),
        (policy("", "concurrency = 2"), "concurrency"),
        (policy("response.headers_on_public = false", ""), "headers_on_public"),
        (policy("api.framework = 'spring'", "match = 'DELETE /a'"), "spring_method_filter"),
        (policy("api.framework = 'wordpress'", ""), "wordpress_plugin"),
        (policy(WORDPRESS, "match = '/a/{id}'\nkey = 'path.id'"), "path.id"),
        (DIAMOND.replace("\nupstream =", "\n# upstream ="), "[auth.vouch]"),
    ];
    for (policy, reason) in refused {
        let launch = Launch::deciding(&policy).variable("JWT_AUTH_SECRET_KEY", "secret");
        run(&mut launch.command()).assert_says(1, &["cannot see", reason, "use the proxy"]);
    }
    let settings = "api.framework = 'spring'\ndecision.spring_method_filter = false";
    let gateway = Launch::deciding(&policy(settings, "match = 'DELETE /a'")).start();
    assert_eq!(gateway.statuses(&asking("DELETE", "/a"), 2), [200, 429]);
}

#[test]
fn what_a_proxy_beside_it_applies_is_accepted_with_a_warning() {
    let listen = "decision.listen = '127.0.0.1:0'";
    for (settings, options, line, warning) in [
        ("", "refund_on = [200]", 6, "gives no refund"),
        ("", "concurrency = 2", 6, "holds no permit"),
        ("auth.vouch = {}", "", 2, "learns no user from the origin"),
    ] {
        let site = Site::start(&policy(&format!("{listen}\n{settings}"), options));
        let logged = site.await_log(warning).to_string();
        assert!(logged.contains(&format!("tollgate.toml:{line}:")), "{logged}");
    }
    let site = Site::start(&policy(listen, "refund_on = [200]"));
    assert_eq!(site.statuses(&call("GET /"), 3), [200; 3]);
}

#[test]
fn a_proxy_does_not_excuse_what_the_listener_would_enforce_wrongly() {
    let listen = "decision.listen = '127.0.0.1:0'";
    for (settings, options, reason) in [
        ("", "concurrency = 2\nkey = 'body.email'", "body.email"),
        ("response.headers_on_public = false", "", "headers_on_public"),
        ("api.framework = 'wordpress'\nauth.vouch = {}", "", "wordpress_plugin"),
    ] {
        let policy = policy(&format!("{listen}\n{settings}"), options);
        let launch = Launch::new(&policy, &Origin::start().url());
        run(&mut launch.command()).assert_says(1, &["cannot see", reason]);
    }
}

#[test]
fn a_reload_cannot_lean_on_a_proxy_that_is_not_running() {
    let gateway = Launch::deciding(&policy("", "")).start();
    let site = Site { gateway, origin: Origin::start() };
    let upstream = format!("proxy.upstream = '{}'", site.origin.url());
    site.await_reload("failed", || site.save(policy(&upstream, "concurrency = 2")));
    site.await_log("turning it on needs a restart");
}

#[test]
fn a_reload_cannot_bring_it_in() {
    let listen = "decision.listen = '127.0.0.1:0'";
    let gateway = Launch::deciding(&policy(listen, "")).without("TOLLGATE_DECISION").start();
    let site = Site { gateway, origin: Origin::start() };
    site.await_reload("failed", || site.save(policy(listen, "key = 'body.email'")));
    site.await_log("cannot see the body");
    // The listener would stay open under a policy that was not checked for it.
    let proxy_only = format!("proxy.upstream = '{}'", site.origin.url());
    site.await_reload("failed", || site.save(policy(&proxy_only, "key = 'body.email'")));
    site.await_log("turning the decision listener off needs a restart");

    site.reload(&policy(listen, "").replace("1/h", "2/h"));
    assert_eq!(site.statuses(&asking("GET", "/"), 3), [200, 200, 429]);
}

#[test]
fn a_wordpress_batch_is_refused_in_every_spelling() {
    let gateway = Launch::deciding(&policy(WORDPRESS, "match = 'POST /shop/v1/*'")).start();
    for (method, target) in [
        ("POST", "/wp-json/batch/v1"),
        ("POST", "/?rest_route=/BATCH/v1/"),
        ("GET", "/wp-json/batch/v1?_method=POST"),
    ] {
        let answer = gateway.send(&asking(method, target));
        assert!(answer.status == 400 && answer.text().contains("one by one"), "{target}");
    }
    assert_eq!(gateway.send(&asking("OPTIONS", "/wp-json/batch/v1")).status, 200);
    assert_eq!(gateway.statuses(&asking("POST", "/?rest_route=/shop/v1/cart"), 2), [200, 429]);
}
