//! Diamond Careers' published limits, as `examples/diamond.toml` enforces them.

use std::{net::TcpListener, thread, time::Instant};

use axum::response::Response;
use jsonwebtoken::Algorithm::{HS256, HS512};
use serde_json::{Value, json};

use crate::support::{
    client::{Call, call},
    gateway::{Gateway, Launch},
    issuer::{SECRET, hmac_token, in_seconds},
    origin::Origin,
    quota::assert_counts_down,
    site::{DIAMOND, Site},
};

const OFFERS: &str = "GET /wp-json/diamond/v1/offres";
const NEW_OFFER: &str = "POST /wp-json/diamond/v1/offres";
const LOGIN: &str = "POST /wp-json/jwt-auth/v1/token";

fn start(policy: &str) -> Site {
    Site::with(policy, |launch| launch.variable("JWT_AUTH_SECRET_KEY", SECRET))
}

fn in_front_of(upstream: &str) -> Gateway {
    Launch::new(DIAMOND, upstream).variable("JWT_AUTH_SECRET_KEY", SECRET).start()
}

fn claims(id: impl Into<Value>, expires_in: i64) -> Value {
    let (now, end) = (in_seconds(0), in_seconds(expires_in));
    let data = json!({ "user": { "id": id.into() } });
    json!({ "iss": "https://api.example", "iat": now, "nbf": now, "exp": end, "data": data })
}

fn as_user(id: impl Into<Value>, line: &str) -> Call {
    call(line).bearer(&hmac_token(HS256, SECRET, &claims(id, 3600)))
}

fn view(offer: impl std::fmt::Display) -> Call {
    call(&format!("POST /wp-json/diamond/v1/offres/{offer}/track-view"))
}

/// `calls` share a tier, and each gets the published refusal once it is spent.
#[track_caller]
fn assert_tier(site: &Site, tier: &str, limit: u64, window: u64, calls: &[Call]) {
    let (since, seen) = (Instant::now(), site.origin.seen().len());
    assert_eq!(site.admitted(calls, limit as usize), limit as usize);
    for call in calls {
        let refusal = site.send(call);
        assert_eq!((refusal.status, refusal.quota()), (429, (limit, 0)), "{call:?}");
        let quota = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
        let others = ["cache-control", "content-type", "retry-after"];
        assert_eq!(refusal.header_names(), [&others[..], &quota, &["x-request-id"]].concat());
        assert_eq!(refusal.header("content-type"), Some("application/json"));
        let wait = refusal.number("retry-after");
        assert_counts_down(wait, window, since);
        assert_eq!(refusal.number("x-ratelimit-reset"), wait);
        let published = json!({
            "code": "too_many_requests",
            "message": format!("Limite de débit dépassée. Réessayez dans {wait} secondes."),
            "data": { "status": 429, "retry_after": wait, "tier": tier },
        });
        assert!(refusal.body.is_empty() == call.bytes().starts_with(b"HEAD"));
        assert!(refusal.body.is_empty() || refusal.json() == published, "{}", refusal.text());
    }
    assert_eq!(site.origin.seen().len() - seen, limit as usize);
}

#[test]
fn logins_share_sixty_a_minute_for_each_address_whoever_logs_in() {
    let site = start(DIAMOND);
    let calls = [
        call(LOGIN).body("application/json", r#"{"username":"ada"}"#),
        call("POST /diamond/v1/auth/login"),
        as_user(1, "POST /wp-json/diamond/v1/auth/login"),
        as_user(2, "GET /wp-json/diamond/v1/auth/bootstrap"),
    ];
    assert_tier(&site, "auth_min", 60, 60, &calls);
    assert_eq!(site.send(&call(LOGIN).from("203.0.113.8")).quota(), (60, 59));
    assert_eq!(site.send(&call(OFFERS)).quota(), (60, 59));
}

#[test]
fn a_user_makes_120_changes_a_minute_from_any_address() {
    let site = start(DIAMOND);
    let change = |(n, method)| {
        as_user(42, &format!("{method} /wp-json/diamond/v1/offres/{n}"))
            .from(&format!("203.0.113.{n}"))
    };
    let calls: Vec<_> = (1..).zip(["POST", "PATCH", "PUT", "DELETE"]).map(change).collect();
    assert_tier(&site, "mut_min", 120, 60, &calls);
    assert_eq!(site.send(&as_user(43, NEW_OFFER).from("203.0.113.1")).quota(), (120, 119));
    assert_eq!(site.send(&as_user(42, OFFERS)).quota(), (300, 299));
}

#[test]
fn a_user_reads_300_times_a_minute() {
    let site = start(DIAMOND);
    let calls = [as_user(42, OFFERS), as_user(42, "HEAD /diamond/v1/cv/3").from("203.0.113.8")];
    assert_tier(&site, "read_min", 300, 60, &calls);
    assert_eq!(site.send(&as_user(43, OFFERS)).quota(), (300, 299));
    assert_eq!(site.send(&as_user(42, NEW_OFFER)).quota(), (120, 119));
}

#[test]
fn strangers_get_sixty_a_minute_for_each_address() {
    let site = start(DIAMOND);
    let lines = [OFFERS, "POST /wp-json/diamond/v1/signup", "POST /diamond/v1/contact"];
    assert_tier(&site, "anon_min", 60, 60, &lines.map(call));
    assert_eq!(site.send(&call(OFFERS).from("203.0.113.8")).quota(), (60, 59));
    assert_eq!(site.send(&as_user(42, OFFERS)).quota(), (300, 299));
}

#[test]
fn each_tier_has_an_hourly_limit_behind_the_one_for_the_minute() {
    // With the minutes out of the way, the headers show the hours.
    let (site, since) = (start(&DIAMOND.replace("/min\"", "000/min\"")), Instant::now());
    for (call, limit) in
        [(as_user(1, NEW_OFFER), 3000), (as_user(1, OFFERS), 10_000), (call(OFFERS), 1000)]
    {
        let answer = site.send(&call);
        assert_eq!(answer.quota(), (limit, limit - 1));
        assert_counts_down(answer.number("x-ratelimit-reset"), 3600, since);
    }
    assert_tier(&site, "auth_hour", 100, 3600, &[call(LOGIN)]);
}

#[test]
fn a_refusal_names_the_hourly_tier_when_that_is_the_one_spent() {
    let lowered =
        DIAMOND.replace("3000/h", "3/h").replace("10000/h", "4/h").replace("1000/h", "5/h");
    let site = start(&lowered);
    assert_tier(&site, "mut_hour", 3, 3600, &[as_user(1, NEW_OFFER)]);
    assert_tier(&site, "read_hour", 4, 3600, &[as_user(1, OFFERS)]);
    assert_tier(&site, "anon_hour", 5, 3600, &[call(OFFERS)]);
}

#[test]
fn the_thirteenth_read_shows_the_published_headers() {
    let (site, since) = (start(DIAMOND), Instant::now());
    assert_eq!(site.admitted(&[as_user(42, OFFERS)], 12), 12);
    let answer = site.send(&as_user(42, OFFERS));
    assert_eq!((answer.status, answer.quota(), &*answer.text()), (200, (300, 287), "ok"));
    let names = ["x-ratelimit-limit", "x-ratelimit-remaining", "x-ratelimit-reset"];
    assert_eq!(answer.header_names(), names);
    assert_counts_down(answer.number("x-ratelimit-reset"), 60, since);
}

#[test]
fn an_id_is_the_same_user_as_a_string_or_a_number() {
    let site = start(DIAMOND);
    assert_eq!(site.send(&as_user("42", OFFERS)).quota(), (300, 299));
    assert_eq!(site.send(&as_user(42, OFFERS)).quota(), (300, 298));
}

#[test]
fn a_bad_token_is_a_stranger_and_spends_nothing_of_the_user_it_names() {
    let site = start(DIAMOND);
    let tokens = [
        hmac_token(HS256, &SECRET.to_uppercase(), &claims(42, 3600)),
        hmac_token(HS256, SECRET, &claims(42, -310)),
        hmac_token(HS512, SECRET, &claims(42, 3600)),
        hmac_token(HS256, SECRET, &claims(Value::Null, 3600)),
        "not.a.token".to_owned(),
    ];
    for (token, left) in tokens.iter().zip((0..60).rev()) {
        assert_eq!(site.send(&call(OFFERS).bearer(token)).quota(), (60, left), "{token}");
    }
    let invented_session = call(OFFERS).header("Cookie", "wordpress_logged_in_1=admin");
    assert_eq!(site.send(&invented_session).quota(), (60, 54));
    assert_eq!(site.send(&as_user(42, OFFERS)).quota(), (300, 299));
}

#[test]
fn a_view_counts_once_a_day_for_each_address_and_offer() {
    let site = start(DIAMOND);
    let logged_in = as_user(42, "POST /diamond/v1/offres/7/track-view");
    assert_tier(&site, "track_view", 1, 86_400, &[view(7), view("007"), logged_in]);
    assert_eq!(site.send(&view(8)).status, 200);
    assert_eq!(site.send(&view(7).from("203.0.113.8")).status, 200);
}

#[test]
fn views_stand_outside_the_other_tiers() {
    let site = start(DIAMOND);
    assert_eq!(site.send(&as_user(42, "POST /diamond/v1/offres/1/track-view")).quota(), (1, 0));
    assert_eq!(site.send(&view(2)).quota(), (1, 0));
    assert_eq!(site.send(&as_user(42, NEW_OFFER)).quota(), (120, 119));
    assert_eq!(site.admitted(&[call(OFFERS)], 61), 60);
    assert_eq!(site.send(&view(3)).status, 200);
}

#[test]
fn invented_offers_stop_at_600_views_an_hour() {
    let site = start(DIAMOND);
    assert_eq!(site.admitted(&(0..620).map(view).collect::<Vec<_>>(), 620), 600);
    assert_eq!(site.send(&view(999)).json()["data"]["tier"], "view_ceiling");
    assert_eq!(site.metric("tollgate_store_clients", &["rule=\"track_view\""]), 600);
}

#[test]
fn the_rest_of_the_site_passes_untouched() {
    let site = start(DIAMOND);
    for line in ["GET /", "GET /wp-json/wp/v2/posts", "GET /wp-json/diamond/v2/offres"] {
        let answer = site.send(&call(line));
        assert_eq!((answer.status, answer.has_quota()), (200, false), "{line}");
    }
}

#[test]
fn the_origins_errors_carry_the_quota_headers() {
    let origin = Origin::answering(|request| {
        let status = request.uri.path().rsplit('/').next().unwrap();
        Response::builder().status(status).body("from the origin".into()).unwrap()
    });
    let gateway = in_front_of(&origin.url());
    for (status, left) in [(401, 59), (404, 58), (500, 57)] {
        let answer = gateway.send(&call(&format!("{OFFERS}/{status}")));
        assert_eq!((answer.status, answer.quota()), (status, (60, left)));
        assert!(answer.number("x-ratelimit-reset") <= 60);
        assert_eq!(answer.text(), "from the origin");
    }
}

#[test]
fn the_gateways_own_502_carries_the_quota_headers() {
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    let gateway = in_front_of(&format!("http://{}", hangs_up.local_addr().unwrap()));
    thread::spawn(move || hangs_up.incoming().for_each(drop));
    let answer = gateway.send(&as_user(42, OFFERS));
    assert_eq!((answer.status, answer.quota()), (502, (300, 299)));
    assert_eq!((answer.number("x-ratelimit-reset"), answer.header("retry-after")), (60, None));
    assert_eq!(answer.json()["code"], "bad_gateway");
    assert_eq!(answer.json()["data"], json!({ "status": 502 }));
    assert_eq!(gateway.metric("tollgate_upstream_errors_total", &["failed"]), 1);
}
