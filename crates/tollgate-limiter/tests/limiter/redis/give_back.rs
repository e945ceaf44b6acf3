//! On Cluster one request's keys are charged apart, and given back if another refuses.

use std::thread;

use futures_util::future::join_all;
use redis_servers::{Cluster, wait_until};
use tollgate_core::time::SECOND;
use tollgate_limiter::Clock;

use crate::{
    stores::{Store, shared},
    support::{Rig, START, block_on, decide, rule},
};

fn rules(outer: &str) -> String {
    let outer = format!("[[rule]]\nname = 'outer'\ncontinue = true\nkey = 'global'\n{outer}\n");
    outer + &rule("a", "limit = '1/h'")
}

fn refusals(rig: &Rig, client: u32, together: usize) -> usize {
    let requests = (0..together).map(|_| decide(&rig.0, http::Request::get("/a"), b"", client));
    block_on(join_all(requests)).iter().filter(|verdict| verdict.is_refused()).count()
}

#[test]
fn a_refused_burst_leaves_the_other_key_as_it_was() {
    for algorithm in ["fixed", "sliding", "token-bucket", "lockout"] {
        let rig =
            Store::Cluster.rig(&rules(&format!("limit = '100/h'\nalgorithm = '{algorithm}'")));
        assert_eq!(refusals(&rig, 1, 50), 49, "{algorithm}");
        assert_eq!(rig.get("/other", 1).standings()[0].remaining, 98, "{algorithm}");
    }
}

/// Two instances on one clock, and a client that has spent its `a` and one of `outer`.
struct Pair {
    first: Rig,
    second: Rig,
    client: u32,
    cluster: Cluster,
}

const OUTER: &str = "rl:outer:global";

fn key_of(client: u32) -> String {
    format!("rl:a:10.0.0.{client}")
}

impl Pair {
    fn new(outer: &str) -> Self {
        let (cluster, clock) = (Cluster::start(), Clock::virtual_at(START));
        let is_apart =
            |client: &u32| cluster.home(&key_of(*client)).port() != cluster.home(OUTER).port();
        let client = (1..).find(is_apart).unwrap();
        let text = shared(&cluster.url(), "rl") + &rules(outer);
        let [first, second] = [(); 2].map(|()| Rig::on_clock(&text, clock.clone()));
        assert_eq!(refusals(&first, client, 1), 0);
        Self { first, second, client, cluster }
    }

    /// Has the first instance refuse the client, and runs `meanwhile` while `outer` is charged.
    fn before_giving_back(&self, meanwhile: impl FnOnce()) {
        let (slow, outer) = (self.cluster.home(&key_of(self.client)), self.cluster.home(OUTER));
        let stored = || outer.ask::<Vec<u8>>(&format!("GET {OUTER}"));
        let before = stored();
        // Puts off the heartbeats, which would wait for the frozen shard.
        self.first.check("a", 1000);
        self.second.check("a", 1001);
        slow.freeze();
        thread::scope(|scope| {
            let request = scope.spawn(|| refusals(&self.first, self.client, 1));
            wait_until("the other key is charged", || stored() != before);
            meanwhile();
            slow.thaw();
            assert_eq!(request.join().unwrap(), 1);
        });
        // What is given back goes no later than the next request.
        self.first.check("a", 1002);
    }

    fn outer_admits(&self, attempts: usize) -> usize {
        (0..attempts).filter(|_| !self.second.get("/other", 9).is_refused()).count()
    }
}

#[test]
fn a_charge_at_59_s_given_back_at_61_s_leaves_the_new_window_alone() {
    let pair = Pair::new("limit = '5/min'");
    pair.first.wait(59 * SECOND);
    pair.before_giving_back(|| {
        pair.first.wait(2 * SECOND);
        assert_eq!(pair.outer_admits(2), 2);
    });
    assert_eq!(pair.outer_admits(9), 3);
}

#[test]
fn a_bystander_refused_by_a_charge_that_is_given_back_is_not_refused_for_the_whole_window() {
    let pair = Pair::new("limit = '2/h'");
    pair.before_giving_back(|| assert_eq!(pair.outer_admits(3), 0));
    pair.first.wait(SECOND);
    assert_eq!(pair.outer_admits(3), 1);
}
