//! How many requests pass.

use std::{
    net::Ipv4Addr,
    sync::Barrier,
    thread::{self, sleep},
    time::{Duration, Instant},
};

use crate::support::{
    client::{Wire, call},
    quota::assert_counts_down,
    site::{Site, behind_proxy, limit_all},
};

/// How many pass of `count` requests sent together, each on its own connection.
fn admitted_at_once(site: &Site, count: usize) -> usize {
    let wires: Vec<_> = (0..count).map(|_| Wire::connect(site.address)).collect();
    let barrier = &Barrier::new(count);
    let statuses: Vec<_> = thread::scope(|scope| {
        let send = |mut wire: Wire| {
            scope.spawn(move || {
                barrier.wait();
                wire.send(&call("GET /")).status
            })
        };
        let clients: Vec<_> = wires.into_iter().map(send).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    assert!(statuses.iter().all(|status| [200, 429].contains(status)), "{statuses:?}");
    statuses.iter().filter(|status| **status == 200).count()
}

#[test]
fn a_steady_client_under_the_limit_is_never_refused() {
    let site = Site::start(&limit_all("5/s"));
    for _ in 0..7 {
        assert_eq!(site.send(&call("GET /")).status, 200);
        sleep(Duration::from_millis(280));
    }
}

#[test]
fn requests_refused_by_one_limit_spend_nothing_of_another() {
    let policy = |limits| behind_proxy(&format!("[[rule]]\nname = 'all'\nlimit = {limits}"));
    let site = Site::start(&policy("['5/min', '20/h']"));
    assert_eq!(admitted_at_once(&site, 30), 5);
    // Raising the first limit shows the second without waiting a minute.
    site.reload(&policy("['500/min', '20/h']"));
    assert_eq!(site.admitted(&[call("GET /")], 30), 15);
}

#[test]
fn requests_refused_by_one_rule_spend_nothing_of_another() {
    let site = Site::start(&behind_proxy(
        "rule = [
            { name = 'ceiling', limit = '20/h', continue = true },
            { name = 'home', match = 'GET /', limit = '5/h' },
        ]",
    ));
    assert_eq!(admitted_at_once(&site, 30), 5);
    assert_eq!(site.send(&call("GET /other")).quota(), (20, 14));
}

#[test]
fn a_hundred_parallel_requests_get_exactly_the_limit_under_every_algorithm() {
    for algorithm in ["fixed", "sliding", "token-bucket", "lockout"] {
        let policy = format!("{}algorithm = '{algorithm}'", limit_all("5/24h"));
        let site = Site::with(&policy, |launch| launch.arguments(&["--workers", "4"]));
        assert_eq!(admitted_at_once(&site, 100), 5, "{algorithm}");
        assert_eq!(site.origin.seen().len(), 5, "{algorithm}");
    }
}

#[test]
fn a_token_bucket_admits_its_burst_and_then_its_rate() {
    let site = Site::start(&format!("{}algorithm = 'token-bucket'", limit_all("3/s")));
    let (since, mut admitted) = (Instant::now(), 0);
    for _ in 0..18 {
        admitted += site.admitted(&[call("GET /")], 1);
        sleep(Duration::from_millis(100));
    }
    let most = 3 + (3.0 * since.elapsed().as_secs_f64()) as usize;
    assert!((6..=most).contains(&admitted), "{admitted} passed, of at most {most}");
}

#[test]
fn a_token_buckets_burst_can_be_smaller_than_its_rate() {
    let site =
        Site::start(&format!("{}algorithm = 'token-bucket'\nburst = 2", limit_all("24/24h")));
    let since = Instant::now();
    assert_eq!(site.admitted(&[call("GET /")], 5), 2);
    let wait = site.send(&call("GET /")).number("retry-after");
    assert_counts_down(wait, 3600, since);
}

#[test]
fn a_lockout_starts_again_at_every_attempt() {
    let site = Site::start(&format!("{}algorithm = 'lockout'", limit_all("1/h")));
    assert_eq!(site.send(&call("GET /")).status, 200);
    sleep(Duration::from_millis(1100));
    assert_eq!(site.send(&call("GET /")).number("retry-after"), 3600);
}

#[test]
fn a_flood_of_addresses_stays_under_the_memory_cap_and_frees_nobody() {
    let site = Site::start(&behind_proxy(
        "store.max_memory = '64 KiB'
        rule = [{ name = 'login', match = '/login', limit = '3/h' }, { name = 'all', limit = '3/h' }]",
    ));
    let (refused, bystander) = (call("GET /").from("203.0.113.7"), call("GET /login"));
    assert_eq!(site.statuses(&refused, 4), [200, 200, 200, 429]);
    assert_eq!(site.send(&bystander).quota(), (3, 2));

    let newcomer = |n: u32| call("GET /").from(&Ipv4Addr::from_bits((10 << 24) + n).to_string());
    let flood: Vec<_> = (0..6000).map(newcomer).collect();
    assert!(site.admitted(&flood, flood.len()) > 0);

    assert!(site.metric("tollgate_store_evictions_total", &[]) > 0, "the table never filled");
    let bytes = site.metric("tollgate_store_bytes", &[]);
    assert!(bytes <= 64 * 1024, "{bytes} bytes");
    assert_eq!(site.send(&refused).status, 429);
    assert_eq!(site.send(&bystander).quota(), (3, 1));
}
