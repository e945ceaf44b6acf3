//! A real proxy asks a real gateway, and its log is then replayed.

use serde_json::Value;

use super::rig::{Desk, totals};
use crate::{
    decision::fronts::{Front, Kind},
    support::{client::call, eventually, origin::Origin},
};

const POLICY: &str = "clients.trusted_proxies = ['127.0.0.1']
ban.after = '2/h'
[[rule]]
name = 'login'
match = 'POST /login/*'
limit = '2/h'
[[rule]]
name = 'read'
match = 'GET /items/*'
limit = ['6/h', '8/d']";
const CLIENTS: [&str; 4] = ["203.0.113.1", "203.0.113.2", "2001:db8::1", "2001:db8::2"];
const REQUESTS: usize = 50;

/// Each refused request, with its status.
type Refused = Vec<(String, u16)>;

/// `LOGS` in `settings` is the desk's folder. `last` is the log that is written last.
fn live(kind: Kind, settings: &str, last: &str) -> (Desk, Refused) {
    let (desk, mut dice) = (Desk::new(POLICY), fastrand::Rng::with_seed(7));
    let settings = settings.replace("LOGS/", desk.path("").to_str().unwrap());
    let front = Front::with(kind, POLICY, Origin::start(), &settings);
    let mut refused = Refused::new();
    for number in 0..REQUESTS {
        let request =
            format!("{}/{number}/x", ["POST /login", "GET /items", "GET /other"][dice.usize(..3)]);
        let sent = call(&format!("{request}?a=1&b=2")).from(CLIENTS[dice.usize(..4)]);
        let sent = sent.header("User-Agent", r#"é "quoted" \"#).body("text/plain", "");
        let status = front.send(&sent).status;
        eventually("its line", || desk.read(last).contains(&format!("/{number}/x")).then_some(()));
        refused.extend((status != 200).then_some((request, status)));
    }
    for status in [429, 403] {
        assert!(refused.iter().any(|(_, own)| *own == status), "no {status} in {refused:?}");
    }
    (desk, refused)
}

fn replayed(desk: &Desk, arguments: &[&str]) -> Refused {
    let report = desk.report(&[arguments, &["--refusals", "refusals"]].concat());
    assert_eq!(report["skipped"], 0, "{report:#}");
    let refusal = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        (line["request"].as_str().unwrap().into(), if line["cause"] == "ban" { 403 } else { 429 })
    };
    desk.read("refusals").lines().map(refusal).collect()
}

#[test]
fn nginx_logs_give_the_refusals_of_the_live_run() {
    let common = r#"$remote_addr - $remote_user [$time_local] "$request" $status $body_bytes_sent"#;
    let main = format!(r#"{common} "$http_referer" "$http_user_agent" "$http_x_forwarded_for""#);
    let own = r#"log_format own '$msec $request_time $remote_addr $http_x_forwarded_for ' '$request_method $scheme://$host$request_uri $status "$http_user_agent" $upstream_addr';"#;
    let json = r#"log_format json escape=json '{"at":"$time_iso8601","agent":"$http_user_agent","ip":"$remote_addr","for":"$http_x_forwarded_for","request":"$request","status":$status}';"#;
    let logs = ["common", "combined", "main", "vhost", "own", "json"];
    let logs = logs.map(|name| format!("access_log LOGS/{name} {name};")).concat();
    let settings = format!(
        "log_format common '{common}';\nlog_format main '{main}';\n\
         log_format vhost '$host:$server_port {main}';\n{own}\n{json}\n{logs}"
    );
    let (desk, refused) = live(Kind::Nginx, &settings, "json");
    for arguments in [
        &["main"][..],
        &["vhost"],
        &["main", "--log-format", &main],
        &["own", "--log-format", own],
        &["json", "--log-format", json],
    ] {
        assert_eq!(replayed(&desk, arguments), refused, "{arguments:?}");
    }
    // These two have only the address of the test, which is one client that cannot be banned.
    for log in ["common", "combined"] {
        let report = desk.report(&[log]);
        let allowed = report["unmatched"].as_u64().unwrap() + 2 + 6;
        assert_eq!(totals(&report), [allowed, REQUESTS as u64 - allowed, 0]);
        assert_eq!(report["notes"][0]["code"], "proxy_addresses");
    }
}

#[test]
fn a_caddy_log_gives_the_refusals_of_the_live_run() {
    let (desk, refused) = live(Kind::Caddy, "log {\noutput file LOGS/caddy\n}", "caddy");
    assert_eq!(replayed(&desk, &["caddy"]), refused);
}

#[test]
#[ignore = "needs Traefik: scripts/test runs it where that can be installed"]
fn a_traefik_log_gives_the_refusals_of_the_live_run() {
    let settings = "--accessLog.filePath=LOGS/traefik --accessLog.format=json";
    let (desk, refused) = live(Kind::Traefik, settings, "traefik");
    assert_eq!(replayed(&desk, &["traefik"]), refused);
}
