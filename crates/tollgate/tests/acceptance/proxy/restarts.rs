//! Stopping without failing a request that a proxy has already sent.

use std::{
    net::TcpStream,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
};

use redis_servers::Port;
use rustix::process::Signal;

use super::{
    nginx::Nginx,
    rig::{ByHand, OK, Puppet, launch},
};
use crate::support::{
    client::{Wire, call},
    eventually,
    gateway::Launch,
    origin::Origin,
};

#[test]
fn a_rolling_restart_behind_nginx_with_keep_alive_fails_no_post() {
    let (origin, ports) = (Origin::start(), [Port::reserve(), Port::reserve()]);
    let addresses = ports.each_ref().map(|port| format!("127.0.0.1:{}", port.number));
    let mut gateways = addresses.each_ref().map(|address| {
        let policy = "[[rule]]\nname = 'all'\nlimit = '100000000/h'";
        Launch::new(policy, &origin.url()).variable("TOLLGATE_LISTEN", address).start()
    });
    let servers = addresses.map(|address| format!("server {address} max_fails=0;")).concat();
    let nginx = Nginx::start(
        &format!("keepalive_requests 100000000; upstream gateways {{ {servers} keepalive 32; }}"),
        "proxy_pass http://gateways; proxy_http_version 1.1; proxy_set_header Connection '';",
    );
    let (is_done, address) = (AtomicBool::new(false), nginx.address);
    let post_until_done = || {
        let (mut client, post) = (Wire::connect(address), call("POST /").body("text/plain", "hi"));
        let statuses = std::iter::repeat_with(|| client.send(&post).status);
        statuses
            .take_while(|status| *status != 200 || !is_done.load(Relaxed))
            .find(|status| *status != 200)
    };
    thread::scope(|scope| {
        let clients = [(); 8].map(|()| scope.spawn(post_until_done));
        let restarts = scope.spawn(|| {
            for turn in 0..8 {
                let gateway = &mut gateways[turn % 2];
                eventually("traffic", || {
                    (gateway.metric("tollgate_requests_total", &[]) > 100).then_some(())
                });
                gateway.signal(Signal::TERM);
                assert!(gateway.await_exit().success());
                *gateway = gateway.launch.start();
            }
        });
        let restarted = restarts.join();
        is_done.store(true, Relaxed);
        assert_eq!(clients.map(|client| client.join().unwrap()), [None; 8]);
        restarted.unwrap();
    });
}

#[test]
fn connections_that_wait_to_be_accepted_are_served() {
    let origin = Origin::start();
    let mut gateway = launch("", &origin.url()).start();
    gateway.signal(Signal::STOP);
    let mut clients: Vec<_> = (0..300).map(|_| Wire::connect(gateway.address)).collect();
    clients.iter_mut().for_each(|client| client.put(call("POST /once").bytes()));
    gateway.signal(Signal::TERM);
    gateway.signal(Signal::CONT);
    let statuses = clients.into_iter().map(|mut client| client.read_answer().unwrap().status);
    assert_eq!(statuses.filter(|status| *status == 429).count(), 299);
    assert!(gateway.await_exit().success());
}

#[test]
fn a_response_that_promised_keep_alive_is_followed_by_one_that_says_close() {
    let (origin, mut gateway) = Puppet::behind_gateway("");
    let (mut client, mut served) = origin.receive(&gateway, &call("GET /"));
    served.put(OK.trim_suffix("ok"));
    assert_eq!(client.read_head().unwrap().header("connection"), None);
    gateway.signal(Signal::TERM);
    eventually("the listener to close", || TcpStream::connect(gateway.address).err());
    served.put("ok");
    client.take_bytes(2);
    client.put(call("POST /").bytes());
    served.request_head();
    served.put(OK);
    assert_eq!(client.read_answer().unwrap().header("connection"), Some("close"));
    assert!(gateway.await_exit().success());
}
