//! Health checks, metrics and logs.

use std::{io::Write, net::TcpListener, time::Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    client::{Wire, call},
    eventually,
    gateway::Launch,
    origin::Origin,
    process::Process,
    site::{BASIC, Site, limit_all},
};

#[test]
fn probes_are_answered_on_the_admin_listener_alone() {
    let site = Site::start(&limit_all("3/h"));
    let admin = |line| call(line).send(site.admin);
    assert_eq!([admin("GET /healthz").status, admin("HEAD /healthz").status], [200, 200]);
    let ready = admin("GET /readyz");
    assert_eq!((ready.status, &ready.json()["status"]), (200, &json!("ready")));
    assert_eq!(admin("GET /other").status, 404);
    for line in ["GET /healthz", "GET /readyz", "GET /metrics"] {
        assert_eq!(site.send(&call(line)).text(), "ok");
    }
    assert_eq!(site.origin.seen().len(), 3);
}

#[test]
fn a_draining_gateway_is_healthy_but_not_ready() {
    let origin = TcpListener::bind("127.0.0.1:0").unwrap();
    origin.set_nonblocking(true).unwrap();
    let upstream = format!("http://{}", origin.local_addr().unwrap());
    let mut gateway = Launch::new(&limit_all("3/h"), &upstream).start();
    let mut client = Wire::connect(gateway.address);
    client.0.get_mut().write_all(&call("GET /slow").bytes()).unwrap();
    let (mut held, _) = eventually("the gateway to connect", || origin.accept().ok());
    held.set_nonblocking(false).unwrap();
    held.peek(&mut [0]).unwrap();

    gateway.signal(Signal::TERM);
    let status = |line| call(line).send(gateway.admin).status;
    eventually("readiness to fail", || (status("GET /readyz") == 503).then_some(()));
    assert_eq!(status("GET /healthz"), 200);
    held.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nlate").unwrap();
    assert_eq!(client.read_answer().unwrap().text(), "late");
    drop(client);
    assert!(gateway.await_exit().success());
}

#[test]
fn metrics_count_each_rules_outcomes_and_name_no_client() {
    let site = Site::with(BASIC, |launch| launch.arguments(&["--trusted-proxies", "127.0.0.1"]));
    assert_eq!(site.admitted(&[call("POST /login").from("203.0.113.7")], 7), 5);
    assert_eq!(site.admitted(&[call("GET /health")], 3), 3);
    let by_rule = |rule, outcome| site.metric("tollgate_rule_requests_total", &[rule, outcome]);
    assert_eq!([by_rule("login", "allowed"), by_rule("login", "refused")], [5, 2]);
    assert_eq!([by_rule("health", "exempt"), by_rule("standard", "allowed")], [3, 0]);
    let requests = |outcome| site.metric("tollgate_requests_total", &[outcome]);
    assert_eq!(["allowed", "refused"].map(requests), [8, 2]);
    assert_eq!(site.metric("tollgate_store_clients", &[]), 1);
    assert_eq!(site.metric("tollgate_store_max_bytes", &[]), 256 << 20);

    let scrape = call("GET /metrics").send(site.admin);
    assert!(scrape.header("content-type").unwrap().starts_with("text/plain; version=0.0.4"));
    assert!(scrape.text().contains("# TYPE tollgate_requests_total counter\n"));
    assert!(!scrape.text().contains("203.0.113"));
}

#[test]
fn json_logs_are_one_object_a_line_from_start_to_stop() {
    let mut site = Site::start(&limit_all("1/h"));
    let odd = call("POST /a\"b\\c?page=2").from("203.0.113.7");
    assert_eq!(site.statuses(&odd, 2), [200, 429]);
    site.stop();
    let lines: Vec<Value> =
        site.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for line in &lines {
        assert!(
            ["timestamp", "level", "message"].iter().all(|key| line[key].is_string()),
            "{line}"
        );
    }
    assert_eq!(lines[1]["message"], "listening");
    assert_eq!(lines[lines.len() - 1]["message"], "stopped");
    let refused = site.await_log("refused");
    let fields = ["rule", "key", "method", "path"].map(|key| &refused[key]);
    assert_eq!(fields, ["all", "203.0.113.7", "POST", "/a\"b\\c"]);
    assert!(refused["retry_after"].is_u64());
}

#[test]
fn logs_are_plain_lines_for_people_unless_json_is_asked_for() {
    let origin = Origin::start();
    let launch = Launch::new(&limit_all("1/h"), &origin.url());
    let gateway = Process::spawn(launch.command().env_remove("TOLLGATE_LOG_FORMAT"));
    let address = gateway.address("proxy");
    assert_eq!([(); 2].map(|()| call("GET /a").send(address).status), [200, 429]);
    let ended = gateway.press_ctrl_c();
    ended.assert_says(0, &["INFO refused rule=all", "key=127.0.0.1", "path=\"/a\""]);
    assert!(!ended.stderr.contains(['{', '\x1b']), "{ended:?}");
    assert_eq!(ended.stdout, "");
}

#[test]
fn a_higher_log_level_leaves_out_routine_lines() {
    let origin = Origin::start();
    let launch = Launch::new(&format!("mode = 'off'\n{}", limit_all("1/h")), &origin.url());
    let gateway = Process::spawn(launch.command().args(["--log-level", "warn"]));
    gateway.await_line("the mode is off");
    let ended = gateway.press_ctrl_c();
    assert_eq!((ended.code, ended.stderr.lines().count()), (Some(0), 1), "{ended:?}");
}

#[test]
fn a_flood_of_refusals_is_counted_in_full_but_not_logged_in_full() {
    let (mut site, since) = (Site::start(&limit_all("1/h")), Instant::now());
    assert_eq!(site.admitted(&[call("GET /")], 500), 1);
    let most = 10 * (since.elapsed().as_secs() as usize + 2);
    assert_eq!(site.metric("tollgate_requests_total", &["refused"]), 499);
    site.stop();
    let logged = site.log().matches("\"refused\"").count();
    assert!((1..=most).contains(&logged), "{logged} lines");
}
