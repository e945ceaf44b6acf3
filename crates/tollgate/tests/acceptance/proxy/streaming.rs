//! Bodies and tunnels, which flow without being held whole.

use std::{net::Shutdown, thread};

use http::{Response, Version};

use super::rig::{ByHand, OK, Puppet, gateway_for, launch, megabytes, serve, websocket};
use crate::support::{
    PATIENCE,
    client::{Wire, call},
    origin::Origin,
};

/// The second half is sent only once the first has arrived, which a buffering proxy would never allow.
fn pass_in_halves(bytes: &[u8], from: &mut Wire, to: &mut Wire) {
    for half in bytes.chunks(bytes.len() / 2) {
        thread::scope(|scope| {
            scope.spawn(|| from.put(half));
            assert!(to.take_bytes(half.len()) == half, "the bytes changed on the way");
        });
    }
}

#[test]
fn a_large_upload_reaches_the_origin_as_it_is_sent() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let file = megabytes(16);
    let put = call("PUT /file").header("Content-Length", &file.len().to_string());
    let (mut client, mut served) = origin.receive(&gateway, &put);
    pass_in_halves(&file, &mut client, &mut served);
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().text(), "ok");
}

#[test]
fn a_large_download_reaches_the_client_as_it_is_sent() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let file = megabytes(16);
    let (mut client, mut served) = origin.receive(&gateway, &call("GET /file"));
    served.put(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", file.len()));
    assert_eq!(client.read_head().unwrap().status, 200);
    pass_in_halves(&file, &mut served, &mut client);
}

#[test]
fn a_chunked_upload_arrives_whole_whatever_the_method() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    for line in ["POST /", "GET /", "DELETE /"] {
        let mut client = Wire::connect(gateway.address);
        client.put(call(line).header("Transfer-Encoding", "chunked").bytes());
        ["one ", "two", ""].iter().for_each(|text| client.put_chunk(text));
        assert_eq!(client.read_answer().unwrap().status, 200);
        assert_eq!(origin.seen().pop().unwrap().1, "one two", "{line}");
    }
}

#[test]
fn server_sent_events_arrive_one_by_one() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let (mut client, mut served) = origin.receive(&gateway, &call("GET /events"));
    served.put(
        "HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n",
    );
    assert_eq!(client.read_head().unwrap().header("content-type"), Some("text/event-stream"));
    for event in ["data: 1\n\n", "data: 2\n\n", "data: 3\n\n", ""] {
        served.put_chunk(event);
        assert_eq!(client.read_chunk().unwrap(), event.as_bytes());
    }
}

#[test]
fn a_download_that_the_origin_cuts_short_does_not_look_complete() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let (mut client, mut served) = origin.receive(&gateway, &call("GET /"));
    served.put("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n");
    client.read_head().unwrap();
    assert_eq!(client.read_chunk().unwrap(), b"half");
    drop(served);
    assert_eq!(client.until_closed(), "");
}

#[test]
fn an_upload_that_the_client_cuts_short_does_not_look_complete() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let post = call("POST /").header("Transfer-Encoding", "chunked");
    let (mut client, mut served) = origin.receive(&gateway, &post);
    client.put_chunk("half");
    assert_eq!(served.read_chunk().unwrap(), b"half");
    drop(client);
    assert_eq!(served.until_closed(), "");
}

#[test]
fn a_websocket_carries_frames_both_ways_until_one_end_closes() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let (mut client, mut served) = websocket(&origin, &gateway);
    // "Hello", masked and not, from RFC 6455 §5.7.
    let (masked, plain) = (b"\x81\x85\x37\xfa\x21\x3d\x7f\x9f\x4d\x51\x58", b"\x81\x05Hello");
    for _ in 0..2 {
        served.put(plain);
        assert_eq!(client.take_bytes(plain.len()), plain);
        client.put(masked);
        assert_eq!(served.take_bytes(masked.len()), masked);
    }
    drop(client);
    assert_eq!(served.until_closed(), "");
}

#[test]
fn a_websocket_that_the_origin_declines_leaves_later_requests_counted() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let mut client = Wire::connect(gateway.address);
    let upgrade = call("GET /once").header("Connection", "Upgrade").header("Upgrade", "websocket");
    assert_eq!([client.send(&upgrade).status, client.send(&upgrade).status], [200, 429]);
}

#[test]
fn an_h2c_upgrade_is_never_tunnelled() {
    let (origin, gateway) = Puppet::behind_gateway("");
    for offer in ["h2c", "websocket, h2c"] {
        let mut client = Wire::connect(gateway.address);
        let upgrade = call("GET /")
            .header("Connection", "Upgrade, HTTP2-Settings")
            .header("Upgrade", offer)
            .header("HTTP2-Settings", "AAMAAABk");
        client.put(upgrade.bytes());
        let mut served = origin.accept();
        let head = served.request_head();
        assert!(!head.contains("h2c") && !head.contains("http2-settings"), "{head}");
        served
            .put("HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n");
        assert_eq!(client.read_answer().unwrap().status, 502);
    }
}

#[test]
fn a_client_that_expects_100_continue_is_told_to_go_on() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    let mut client = Wire::connect(gateway.address);
    let put = call("PUT /").header("Expect", "100-continue").header("Content-Length", "5");
    assert_eq!(client.send(&put).status, 100);
    client.put("hello");
    assert_eq!(client.read_answer().unwrap().status, 200);
    assert_eq!(origin.seen()[0].1, "hello");
}

#[test]
fn a_refused_client_that_expects_100_continue_is_spared_the_upload() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    gateway.send(&call("GET /once"));
    let put = call("PUT /once").header("Expect", "100-continue").header("Content-Length", "5");
    let answer = gateway.send(&put);
    assert_eq!((answer.status, answer.header("connection")), (429, Some("close")));
    assert_eq!(origin.seen().len(), 1);
}

#[test]
fn a_429_reaches_a_client_that_writes_a_large_upload_before_reading() {
    let origin = Origin::start();
    let gateway = launch("", &origin.url()).start();
    gateway.send(&call("GET /once"));
    let answer = gateway.send(&call("PUT /once").body("application/zip", megabytes(32)));
    assert_eq!((answer.status, answer.header("connection")), (429, Some("close")));
    assert_eq!(origin.seen().len(), 1);
}

#[test]
fn the_origins_early_refusal_reaches_a_client_that_writes_a_large_upload_before_reading() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let file = megabytes(32);
    let put = call("PUT /").header("Content-Length", &file.len().to_string());
    let (mut client, mut served) = origin.receive(&gateway, &put);
    served.put("HTTP/1.1 413 Content Too Large\r\nContent-Length: 0\r\nConnection: close\r\n\r\n");
    thread::spawn(move || std::io::copy(&mut served.0, &mut std::io::sink()));
    client.put(file);
    assert_eq!(client.read_answer().unwrap().status, 413);
}

#[test]
fn a_client_that_closes_its_sending_half_still_gets_its_answer() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let mut client = Wire::connect(gateway.address);
    client.put(call("POST /").body("text/plain", "hello").bytes());
    client.0.get_ref().shutdown(Shutdown::Write).unwrap();
    let mut served = origin.accept();
    served.request_head();
    assert_eq!(served.take_bytes(5), b"hello");
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().text(), "ok");
    assert_eq!(client.until_closed(), "");
}

#[test]
fn an_origin_that_answers_in_mid_upload_and_closes_is_heard() {
    let (origin, gateway) = Puppet::behind_gateway("");
    let file = megabytes(16);
    let put = call("PUT /").header("Content-Length", &file.len().to_string());
    // Whether the gateway first writes or first reads is a race.
    for status in [413, 401].repeat(20) {
        let (mut client, mut served) = origin.receive(&gateway, &put);
        thread::scope(|scope| {
            scope.spawn(|| client.put(&file));
            served.take_bytes(1 << 20);
            served.put(format!("HTTP/1.1 {status} No\r\nContent-Length: 2\r\n\r\nno"));
            drop(served);
        });
        let answer = client.read_answer().unwrap();
        assert_eq!((answer.status, answer.text().as_str()), (status, "no"));
    }
}

#[test]
fn a_413_from_an_origin_that_neither_reads_nor_closes_ends_the_upload() {
    let (origin, gateway) = Puppet::behind_gateway("response_timeout = '1h'");
    let file = megabytes(32);
    let put = call("PUT /").header("Content-Length", &file.len().to_string());
    let (mut client, mut served) = origin.receive(&gateway, &put);
    served.put("HTTP/1.1 413 Content Too Large\r\nContent-Length: 0\r\n\r\n");
    client.0.get_ref().set_write_timeout(Some(PATIENCE)).unwrap();
    client.put(file);
    let answer = client.read_answer().unwrap();
    assert_eq!((answer.status, answer.header("connection")), (413, Some("close")));
}

#[test]
fn an_origin_that_closes_in_mid_upload_without_an_answer_gives_502() {
    let (origin, gateway) = Puppet::behind_gateway("response_timeout = '1h'");
    let file = megabytes(16);
    let put = call("PUT /").header("Content-Length", &file.len().to_string());
    let (mut client, mut served) = origin.receive(&gateway, &put);
    thread::scope(|scope| {
        scope.spawn(|| client.put(&file));
        served.take_bytes(1 << 20);
        drop(served);
    });
    assert_eq!(client.read_answer().unwrap().status, 502);
}

#[test]
fn an_http_2_origins_early_413_reaches_the_client() {
    let (port, _origin) = serve("127.0.0.1:0", Version::HTTP_2, || {
        |_| Response::builder().status(413).body("no".into()).unwrap()
    });
    let gateway = gateway_for(port, Version::HTTP_2, "");
    let answer = gateway.send(&call("PUT /").body("application/zip", megabytes(16)));
    assert_eq!((answer.status, answer.text().as_str()), (413, "no"));
}
