//! Pooled connections to the origin, and what happens when it fails.

use std::net::SocketAddr;

use socket2::{Domain, Socket, Type};

use super::rig::{ByHand, OK, Puppet, launch};
use crate::support::{
    client::{Call, Wire, call},
    eventually,
    gateway::{Gateway, Launch},
};

/// A gateway with one connection in its pool, and the origin's end of it.
fn pooled() -> (Puppet, Gateway, Wire) {
    let (origin, gateway) = Puppet::behind_gateway("upstream_idle_timeout = '1h'");
    let (mut client, mut served) = origin.receive(&gateway, &call("GET /"));
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().status, 200);
    (origin, gateway, served)
}

/// The origin closes the pooled connection just as `request` arrives on it.
fn sent_on_a_stale_connection(request: &Call) -> (Puppet, Gateway, Wire) {
    let (origin, gateway, mut served) = pooled();
    let mut client = Wire::connect(gateway.address);
    client.put(request.bytes());
    served.request_head();
    (origin, gateway, client)
}

#[test]
fn one_upstream_connection_serves_one_client_after_another() {
    let (origin, gateway, mut served) = pooled();
    for number in 0..10 {
        let mut client = Wire::connect(gateway.address);
        let post = call(&format!("POST /{number}")).header("Connection", "close");
        client.put(post.body("text/plain", "hi").bytes());
        assert!(served.request_head().starts_with(&format!("post /{number} ")));
        assert_eq!(served.take_bytes(2), b"hi");
        served.put(OK);
        assert_eq!(client.read_answer().unwrap().text(), "ok");
    }
    assert!(!origin.has_caller());
}

#[test]
fn a_get_on_a_stale_connection_is_sent_again_and_charged_once() {
    let request = call("GET /once").header("X-Tag", "a").header("X-Tag", "").header("X-Tag", "b");
    let (origin, _gateway, mut client) = sent_on_a_stale_connection(&request);
    let mut served = origin.accept();
    let head = served.request_head();
    assert!(head.starts_with("get /once "));
    assert!(head.contains("x-tag: a\r\nx-tag: \r\nx-tag: b\r\n"), "{head}");
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().text(), "ok");
}

#[test]
fn a_get_is_sent_again_only_once() {
    let (origin, _gateway, mut client) = sent_on_a_stale_connection(&call("GET /"));
    origin.accept().request_head();
    assert_eq!(client.read_answer().unwrap().status, 502);
    assert!(!origin.has_caller());
}

#[test]
fn a_request_that_may_write_is_never_sent_twice() {
    for request in [
        call("POST /"),
        call("POST /").body("text/plain", "hi"),
        call("GET /?_method=POST"),
        call("GET /").header("X-HTTP-Method-Override", "POST"),
    ] {
        let (origin, _gateway, mut client) = sent_on_a_stale_connection(&request);
        assert_eq!(client.read_answer().unwrap().status, 502, "{request:?}");
        assert!(!origin.has_caller(), "{request:?}");
    }
}

#[test]
fn an_origin_that_is_down_gives_502_without_naming_it() {
    // Bound, so that nobody else takes the port, but not listening.
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let address = socket.local_addr().unwrap().as_socket().unwrap();
    let gateway = launch("", &format!("http://{address}")).start();
    let answer = gateway.send(&call("GET /"));
    assert_eq!(answer.status, 502);
    assert!(!answer.text().contains("127.0.0.1"), "{}", answer.text());
    assert_eq!(gateway.metric("tollgate_upstream_errors_total", &["failed"]), 1);
}

#[test]
fn a_malformed_response_gives_502() {
    let (origin, gateway) = Puppet::behind_gateway("");
    for response in [
        "not HTTP at all\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nok",
        "HTTP/1.1 200 OK\r\nContent-Length: two\r\n\r\nok",
    ] {
        let (mut client, mut served) = origin.receive(&gateway, &call("GET /"));
        served.put(response);
        assert_eq!(client.read_answer().unwrap().status, 502, "{response}");
    }
}

#[test]
fn a_reload_keeps_the_pool_unless_the_upstream_changes() {
    let (first, second) = (Puppet::start(), Puppet::start());
    let policy = |origin: &Puppet, rate: &str| {
        let proxy = format!(
            "workers = 1, upstream_idle_timeout = '1h', upstream = '{}'",
            origin.url("http")
        );
        format!("proxy = {{ {proxy} }}\nrule = [{{ name = 'all', limit = '{rate}' }}]\n")
    };
    let gateway = Launch::new(&policy(&first, "9/h"), "").without("TOLLGATE_UPSTREAM").start();
    let reload = |policy: String, reloads: u64| {
        std::fs::write(gateway.launch.path("tollgate.toml"), policy).unwrap();
        let done = || gateway.metric("tollgate_reloads_total", &["ok"]);
        eventually("a reload", || (done() == reloads).then_some(()));
    };
    let (mut client, mut served) = first.receive(&gateway, &call("GET /"));
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().status, 200);

    reload(policy(&first, "8/h"), 1);
    client.put(call("GET /again").bytes());
    assert!(served.request_head().starts_with("get /again "));
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().status, 200);

    reload(policy(&second, "8/h"), 2);
    second.receive(&gateway, &call("GET /"));
    assert_eq!(served.until_closed(), "");
}
