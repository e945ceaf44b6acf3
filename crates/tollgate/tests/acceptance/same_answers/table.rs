//! The scenarios.

use std::collections::BTreeMap;

use crate::support::client::{Call, call};

/// What a front end must see of a request to play a scenario.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Sees {
    Head,
    Response,
    Body,
}

pub struct Scenario {
    pub policy: &'static str,
    /// Each request comes from 127.0.0.1, and gets this status.
    pub steps: Vec<(Call, u16)>,
}

/// Those that a front end which sees this much can play.
pub fn scenarios(sees: Sees) -> Vec<Scenario> {
    let all = [(Sees::Head, limits_and_bans()), (Sees::Response, refunds()), (Sees::Body, forms())];
    all.into_iter().filter(|(needs, _)| *needs <= sees).map(|(_, scenario)| scenario).collect()
}

/// The origin answers with the status that this header asks for, or 200.
pub const ORIGIN_STATUS: &str = "X-Origin-Status";

impl Call {
    pub fn method_and_target(&self) -> (&str, &str) {
        self.line.split_once(' ').unwrap()
    }

    /// As they are sent.
    pub fn header_map(&self) -> BTreeMap<&str, &str> {
        let own = self.headers.iter().map(|(name, value)| (&**name, &**value));
        [("Host", "api.example")].into_iter().chain(own).collect()
    }

    pub fn origin_status(&self) -> u16 {
        self.header_map().get(ORIGIN_STATUS).map_or(200, |code| code.parse().unwrap())
    }
}

fn from(last: u8, line: &str) -> Call {
    call(line).from(&format!("203.0.113.{last}"))
}

/// Under `lockout` a refusal's wait is the whole window, however slowly the test runs.
pub const LIMITS_AND_BANS: &str = r#"
clients = { trusted_proxies = ['127.0.0.1'], allow = ['192.0.2.1'] }
auth.api_keys.keys = { ada = 'key-of-ada' }
ban = { after = '3/h', duration = '1h' }
rule = [
  { name = 'health', match = '/health', exempt = true },
  { name = 'login', match = 'POST /login', limit = '2/h', algorithm = 'lockout' },
  { name = 'shop', host = 'shop.example', limit = '1/h', algorithm = 'lockout' },
  { name = 'search', match = 'GET /search', key = 'query.q', limit = '1/h', algorithm = 'lockout' },
  { name = 'users', when = 'authenticated', key = 'user', limit = '1/h', algorithm = 'lockout' },
  { name = 'rest', match = 'GET /login', limit = '100/h' },
]
[response]
headers = ['ietf', 'x-ratelimit']
message = 'Réessayez dans {retry_after} s, "$uri" ou pas.'
cors_origins = ['https://app.example']
"#;

fn limits_and_bans() -> Scenario {
    let login = |last| from(last, "POST /login").body("application/json", "{}");
    let browser = |call: Call| call.header("Origin", "https://app.example");
    let as_ada = |last| from(last, "GET /me").header("X-Api-Key", "key-of-ada");
    let shop = || from(3, "GET /cart").header("Host", "shop.example");
    let mut steps = vec![
        (login(1), 200),
        (browser(login(1)), 200),
        (browser(login(1)), 429),
        (login(2), 200),
        (from(1, "GET /login"), 200),
        (from(1, "GET /health"), 200),
        // Neither a spelling nor a header of the client's own steers the check.
        (from(1, "POST /%4cogin/?a=b").body("text/plain", ""), 429),
        (
            call("POST /login")
                .from("192.0.2.1, 203.0.113.1")
                .header("X-Forwarded-Uri", "/health")
                .header("X-Forwarded-Method", "GET")
                .header("X-Original-URI", "/health")
                .header("X-Real-IP", "192.0.2.1")
                .body("text/plain", ""),
            429,
        ),
        (shop(), 200),
        (shop().header("X-Forwarded-Host", "other.example"), 429),
        // The fourth refusal bans.
        (from(1, "GET /login").header("X-HTTP-Method-Override", "POST"), 429),
        (browser(from(1, "GET /health")), 403),
        (from(4, "GET /search?q=a"), 200),
        (from(4, "GET /search?q=b"), 200),
        (from(5, "GET /search?q=a"), 429),
        (from(5, "HEAD /search?q=a"), 429),
        (as_ada(6), 200),
        (as_ada(7), 429),
        (
            from(
                8,
                &format!("GET /search?{}", (0..17).map(|n| format!("q={n}&")).collect::<String>()),
            ),
            400,
        ),
    ];
    let allowed = call("POST /login").from("192.0.2.1").body("text/plain", "");
    steps.extend(vec![(allowed, 200); 3]);
    Scenario { policy: LIMITS_AND_BANS, steps }
}

fn refunds() -> Scenario {
    let policy = "
clients.trusted_proxies = ['127.0.0.1']
rule = [{ name = 'login', limit = '2/h', algorithm = 'lockout', refund_on = ['2xx', 503] }]
";
    let login = |status: u16| {
        let call = from(1, "POST /login").body("text/plain", "");
        (call.header(ORIGIN_STATUS, &status.to_string()), status)
    };
    let mut steps = Vec::from([200, 503, 401, 200, 200, 401].map(login));
    steps.push((login(200).0, 429));
    Scenario { policy, steps }
}

fn forms() -> Scenario {
    let policy = "
clients.trusted_proxies = ['127.0.0.1']
api.framework = 'wordpress'
rule = [
  { name = 'reset', match = 'POST /reset', key = 'body.email', limit = '1/h', algorithm = 'lockout' },
  { name = 'rest', limit = '2/h', algorithm = 'lockout' },
]
";
    let form = |last, target: &str, body: &str| {
        from(last, &format!("POST {target}")).body("application/x-www-form-urlencoded", body)
    };
    let steps = vec![
        (form(1, "/wp-json/reset", "email=ann"), 200),
        (form(2, "/wp-json/reset", "email=Ann"), 429),
        (form(2, "/wp-json/reset", "email=bob"), 200),
        (form(3, "/wp-json/posts", "a=b"), 200),
        // WordPress would run another route. The form is turned away, and spends no quota.
        (form(3, "/wp-json/posts", "a=b&rest_route=/reset"), 400),
        (form(3, "/wp-json/posts", "a=b"), 200),
        (form(3, "/wp-json/posts", "a=b"), 429),
    ];
    Scenario { policy, steps }
}
