//! Requests that the gateway and the origin could read differently.

use super::rig::{ByHand, Puppet, launch};
use crate::support::{
    client::{Wire, call},
    eventually,
    origin::Origin,
};

#[test]
fn a_malformed_request_is_refused_and_its_connection_closed() {
    let (origin, gateway) = Puppet::behind_gateway("");
    for (head, status) in [
        ("GET / HTTP/1.1", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nHost: b", 400),
        ("GET / HTTP/1.1\r\nHost: a/b", 400),
        ("GET / HTTP/1.1\r\nHost: user@a", 400),
        ("GET / HTTP/1.1\r\nHost:", 400),
        ("GET / HTTP/1.1\r\nHost : a", 400),
        ("GET / HTTP/1.1\r\nHost: a\r\nX-Folded: a\r\n b", 400),
        ("GET * HTTP/1.1\r\nHost: a", 400),
        ("CONNECT api.example:443 HTTP/1.1\r\nHost: a", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nContent-Length: +1", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked, gzip", 400),
        ("POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: gzip, chunked", 501),
        ("POST / HTTP/1.0\r\nHost: a\r\nTransfer-Encoding: chunked", 400),
    ] {
        let mut client = Wire::connect(gateway.address);
        client.put(format!("{head}\r\n\r\n"));
        assert_eq!(client.read_answer().unwrap().status, status, "{head}");
        assert_eq!(client.until_closed(), "", "{head}");
    }
    assert!(!origin.has_caller());
}

#[test]
fn a_request_with_a_length_and_chunks_cannot_carry_a_second_one() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let (length, chunked) = ("Content-Length: 4", "Transfer-Encoding: chunked");
    for (first, second) in [(length, chunked), (chunked, length)] {
        let mut client = Wire::connect(gateway.address);
        client.put(format!(
            "POST / HTTP/1.1\r\nHost: a\r\n{first}\r\n{second}\r\n\r\n2\r\nhi\r\n0\r\n\r\n\
             GET /second HTTP/1.1\r\nHost: a\r\n\r\n"
        ));
        assert_eq!(client.read_answer().unwrap().status, 200);
        assert_eq!(client.until_closed(), "");
        let (head, body) = origin.seen().pop().unwrap();
        assert_eq!((head.uri.path(), &body[..]), ("/", &b"hi"[..]));
        assert!(!head.headers.contains_key("content-length"));
    }
}

#[test]
fn a_malformed_chunk_gives_400() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let mut client = Wire::connect(gateway.address);
    client.put(call("POST /").header("Transfer-Encoding", "chunked").bytes());
    client.put("2\r\nhi\r\nzz\r\n");
    assert_eq!(client.read_answer().unwrap().status, 400);
    assert!(origin.seen().is_empty());
}

#[test]
fn a_head_over_the_size_cap_gives_431() {
    let origin = Origin::start();
    let gateway = launch("max_header_size = '16KiB'", &origin.url()).start();
    let padded = |size| call("GET /").header("X-Padding", &"a".repeat(size));
    assert_eq!(gateway.send(&padded(15_000)).status, 200);
    assert_eq!(gateway.send(&padded(17_000)).status, 431);
    assert_eq!(gateway.send(&padded(8_000_000)).status, 431);

    let http2 = reqwest::blocking::Client::builder().no_proxy().http2_prior_knowledge().build();
    let get = http2.unwrap().get(format!("http://{}/", gateway.address));
    assert_eq!(get.header("X-Padding", "a".repeat(17_000)).send().unwrap().status(), 431);
    assert_eq!(origin.seen().len(), 1);
}

#[test]
fn a_head_that_cannot_be_parsed_is_logged_with_its_cause_and_counted() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let targets = [r#"/a?filter={"x":1}&op=<"#, "/a?\"", "/a?<", "/a?>", "/<", "/>", "/`"];
    for target in targets {
        assert_eq!(gateway.send(&call(&format!("GET {target}"))).status, 400, "{target}");
    }
    assert_eq!(gateway.send(&call("GET /").header("X-Padding", &"a".repeat(40_000))).status, 431);
    gateway.await_log("invalid URI: the client must percent-encode");
    gateway.await_log("invalid request: message head is too large");
    let invalid = || gateway.metric("tollgate_requests_total", &["invalid"]);
    eventually("each to be counted", || (invalid() == targets.len() as u64 + 1).then_some(()));

    let encoded = "/a?filter={%22x%22:1}&op=%3C";
    assert_eq!(gateway.send(&call(&format!("GET {encoded}"))).status, 200);
    assert_eq!(origin.seen()[0].0.uri, encoded);
}
