//! Caps on connections, several workers, and stopping.

use std::{
    io::BufReader,
    net::{SocketAddr, TcpStream},
    sync::Barrier,
    thread,
};

use rustix::process::Signal;
use socket2::{Domain, Socket, Type};

use super::rig::{ByHand, OK, Puppet, launch, websocket};
use crate::support::{
    PATIENCE,
    client::{Wire, call},
    eventually,
    gateway::{Gateway, Launch},
    origin::Origin,
};

/// A connection from 127.0.0.`host`, and the status of its first request.
fn visit(gateway: &Gateway, host: u8) -> (Wire, u16) {
    let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
    socket.bind(&SocketAddr::from(([127, 0, 0, host], 0)).into()).unwrap();
    socket.connect(&gateway.address.into()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut client = Wire(BufReader::new(TcpStream::from(socket)));
    let status = client.send(&call("GET /")).status;
    (client, status)
}

fn statuses(visits: &[(Wire, u16)]) -> Vec<u16> {
    visits.iter().map(|(_, status)| *status).collect()
}

#[test]
fn a_connection_over_the_cap_gets_503_until_another_closes() {
    let (origin, gateway) = Puppet::behind_gateway("max_connections = 2");
    let under_way = ["GET /once", "GET /"].map(|line| origin.receive(&gateway, &call(line)));
    assert_eq!(visit(&gateway, 3).1, 503);
    assert_eq!(gateway.metric("tollgate_connections_dropped_total", &["over_cap"]), 1);
    drop(under_way);
    eventually("a free place", || (gateway.send(&call("GET /once")).status == 429).then_some(()));
}

#[test]
fn at_the_cap_a_connection_without_a_request_gives_way_and_a_busy_one_does_not() {
    let settings = "max_connections = 2\nheader_timeout = '1h'\nidle_timeout = '1h'";
    for sent in ["", "GET / HT", "GET /once HTTP/1.1\r\nHost: api.example\r\n\r\n"] {
        let (origin, gateway) = Puppet::behind_gateway(settings);
        let (mut busy, mut served) = origin.receive(&gateway, &call("GET /once"));
        let mut idle = Wire::connect(gateway.address);
        idle.put(sent);
        eventually("room", || (gateway.send(&call("GET /once")).status == 429).then_some(()));
        idle.until_closed();
        served.put(OK);
        assert_eq!(busy.read_head().unwrap().status, 200);
    }
}

#[test]
fn a_flood_that_has_only_just_filled_the_cap_keeps_nobody_out() {
    let origin = Origin::start();
    let gateway = launch("max_connections = 100", &origin.url()).start();
    let _flood: Vec<_> = (0..300).map(|_| Wire::connect(gateway.address)).collect();
    assert_eq!(visit(&gateway, 3).1, 200);
}

#[test]
fn one_client_cannot_take_every_connection() {
    let origin = Origin::start();
    let gateway = launch("max_connections_per_client = 2", &origin.url()).start();
    let visits = [2, 2, 2, 3].map(|host| visit(&gateway, host));
    assert_eq!(statuses(&visits), [200, 200, 503, 200]);
    drop(visits);
    eventually("a free place", || (visit(&gateway, 2).1 == 200).then_some(()));
}

#[test]
fn a_local_or_trusted_proxy_has_no_cap_of_its_own() {
    let origin = Origin::start();
    let settings = "max_connections_per_client = 1\n[clients]\ntrusted_proxies = ['127.0.0.3']";
    let gateway = launch(settings, &origin.url()).start();
    assert_eq!(statuses(&[1, 1, 3, 3].map(|host| visit(&gateway, host))), [200; 4]);
}

#[test]
fn several_workers_admit_exactly_the_limit() {
    let origin = Origin::start();
    let policy = "[proxy]\nworkers = 4\n[[rule]]\nname = 'all'\nlimit = '100/h'";
    let gateway = Launch::new(policy, &origin.url()).start();
    let clients = [(); 16].map(|()| Wire::connect(gateway.address));
    let start = &Barrier::new(clients.len());
    let statuses = thread::scope(|scope| {
        let running = clients.map(|mut client| {
            scope.spawn(move || {
                start.wait();
                [(); 20].map(|()| client.send(&call("GET /")).status)
            })
        });
        running.map(|client| client.join().unwrap()).concat()
    });
    let count = |wanted| statuses.iter().filter(|status| **status == wanted).count();
    assert_eq!((count(200), count(429), origin.seen().len()), (100, 220, 100));
}

#[test]
fn sigterm_lets_a_request_under_way_finish() {
    let (origin, mut gateway) = Puppet::behind_gateway("drain_timeout = '1h'");
    let (mut busy, mut served) = origin.receive(&gateway, &call("GET /slow"));
    let (mut idle, mut answered) = origin.receive(&gateway, &call("GET /quick"));
    answered.put(OK);
    idle.read_answer().unwrap();

    gateway.signal(Signal::TERM);
    assert_eq!(idle.until_closed(), "");
    eventually("the listener to close", || TcpStream::connect(gateway.address).err());
    assert_eq!(call("GET /readyz").send(gateway.admin).status, 503);

    served.put(OK);
    let answer = busy.read_answer().unwrap();
    assert_eq!((answer.text().as_str(), answer.header("connection")), ("ok", Some("close")));
    assert!(gateway.await_exit().success());
}

#[test]
fn sigterm_cuts_what_outlasts_the_drain_timeout() {
    let (origin, mut gateway) = Puppet::behind_gateway("drain_timeout = '300ms'");
    let (mut waiting, _served) = origin.receive(&gateway, &call("GET /never"));
    let (mut chatting, _tunnelled) = websocket(&origin, &gateway);
    gateway.signal(Signal::TERM);
    assert!(gateway.await_exit().success());
    assert_eq!([waiting.until_closed(), chatting.until_closed()], ["", ""]);
}
