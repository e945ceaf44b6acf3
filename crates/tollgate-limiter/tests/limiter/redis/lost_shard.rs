//! One shard of a Cluster is down, and the others carry on.

use std::time::Instant;

use redis_servers::{Cluster, wait_until};
use tollgate_core::time::HOUR;
use tollgate_limiter::{Attribution, ClientId, Clock, Limiter, Peer, Request, StoreStatus};

use crate::{
    stores::shared,
    support::{Rig, START, address, block_on, policy, rule},
};

const OUTER: &str = "rl:outer:global";

/// Two instances, and a Cluster whose shard of one key has been killed.
struct Scene {
    first: Rig,
    second: Rig,
    text: String,
    /// Clients whose key under the rule `a` is on that shard, and those whose key is not.
    lost: Vec<u32>,
    kept: Vec<u32>,
    dead: usize,
    cluster: Cluster,
}

fn status(rig: &Rig) -> StoreStatus {
    rig.0.store_status().unwrap()
}

fn key_of(client: u32) -> String {
    format!("rl:a:{}", address(client))
}

impl Scene {
    fn new(rules: &str, dead: impl FnOnce(&Cluster) -> usize) -> Self {
        let (mut cluster, clock) = (Cluster::start(), Clock::virtual_at(START));
        cluster.outlast_a_shard();
        let dead = dead(&cluster);
        let (lost, kept) = (1..40).partition(|it| cluster.home_index(&key_of(*it)) == dead);
        let seeds = cluster.shards.each_ref().map(|shard| shard.address()).join(",");
        let text = shared(&format!("redis+cluster://{seeds}"), "rl").replace("refuse", "local");
        let text = text + rules;
        let [first, second] = [(); 2].map(|()| Rig::on_clock(&text, clock.clone()));
        cluster.shards[dead].kill();
        wait_until("both notice", || [&first, &second].iter().all(|it| status(it).slots_down > 0));
        Self { first, second, text, lost, kept, dead, cluster }
    }

    /// The rule `outer` has one key for all requests, on the dead shard.
    fn under(outer: &str, settings: &str) -> Self {
        let outer = format!("[[rule]]\nname = 'outer'\ncontinue = true\nkey = 'global'\n{outer}\n");
        Self::new(&(outer + &rule("a", settings)), |cluster| cluster.home_index(OUTER))
    }

    fn recover(&mut self) {
        self.cluster.shards[self.dead].restart();
        for rig in [&self.first, &self.second] {
            wait_until("all is reported", || {
                matches!(status(rig), StoreStatus { problem: None, unreported: 0, .. })
            });
            // The last report goes no later than the next request.
            rig.check("a", 1000);
        }
    }
}

fn passes(rig: &Rig, target: &str, client: u32, attempts: usize) -> usize {
    (0..attempts).filter(|_| !rig.get(target, client).is_refused()).count()
}

#[test]
fn only_the_dead_shards_keys_fall_back_and_it_is_told_of_them() {
    let mut scene = Scene::new(&rule("a", "limit = '10/h'"), |_| 0);
    let Scene { first, second, lost, kept, .. } = &scene;
    for client in kept {
        assert_eq!([first.admitted("a", *client, 4), second.admitted("a", *client, 12)], [4, 6]);
    }
    assert_eq!([status(first).fallbacks, status(second).fallbacks], [0, 0]);

    let (since, before) = (Instant::now(), status(first).round_trips);
    lost.iter().for_each(|client| assert_eq!(first.admitted("a", *client, 4), 4));
    let StoreStatus { round_trips, fallbacks, unreported, slots_down, problem, .. } = status(first);
    assert!(round_trips - before <= 1 + since.elapsed().as_secs(), "more than heartbeats");
    assert_eq!((fallbacks, slots_down), (4 * lost.len() as u64, 5461));
    assert!(unreported <= lost.len());
    assert!(problem.unwrap().contains(&scene.cluster.shards[0].address()));

    scene.recover();
    scene.lost.iter().for_each(|client| assert_eq!(scene.second.admitted("a", *client, 12), 6));
    assert_eq!(status(&scene.first).outages, 1);
}

#[test]
fn a_request_with_a_key_on_each_side_is_charged_to_both_or_neither() {
    let mut scene = Scene::under("limit = '8/h'", "limit = '5/h'");
    let (first, second, [ann, bob]) = (&scene.first, &scene.second, [0, 1].map(|n| scene.kept[n]));
    assert_eq!([passes(first, "/a", ann, 3), passes(second, "/a", ann, 9)], [3, 2]);
    assert_eq!(passes(first, "/a", ann, 9), 0);
    assert_eq!([passes(first, "/other", 1, 4), passes(first, "/a", bob, 9)], [4, 1]);
    // What is given back goes no later than the next request.
    first.check("a", scene.kept[2]);
    assert_eq!(second.admitted("a", bob, 9), 4);

    scene.first.reload(&scene.text[scene.text.find("[[").unwrap()..].replace("8/h", "20/h"));
    scene.recover();
    assert_eq!(passes(&scene.first, "/other", 1, 20), 20 - 8 - 2);
}

#[test]
fn a_rule_that_refuses_on_failure_costs_the_healthy_key_nothing() {
    let scene = Scene::under("limit = '8/h'\non_failure = 'refuse'", "limit = '5/h'");
    assert_eq!(passes(&scene.first, "/a", scene.kept[0], 9), 0);
    assert_eq!(scene.first.admitted("a", scene.kept[0], 9), 5);
}

#[test]
fn a_place_on_the_dead_shard_is_held_here_and_only_by_requests_that_pass() {
    let rules = "[[rule]]\nname = 'outer'\ncontinue = true\nkey = 'global'\nconcurrency = 2\n";
    let rules = rules.to_owned() + &rule("a", "limit = '1/h'\nalgorithm = 'lockout'");
    let scene = Scene::new(&rules, |cluster| cluster.home_index("rl:outer@places:global"));
    let (head, ()) = http::Request::get("/a").body(()).unwrap().into_parts();
    let begin = |turn: usize| {
        let request = Request::new(&head, Peer::Ip(address(scene.kept[turn])));
        block_on(scene.first.0.decide(&request)).unwrap()
    };
    let held = [0, 0, 1, 2].map(begin);
    assert_eq!(held.each_ref().map(|one| one.is_refused()), [false, true, false, true]);
    drop(held);
    assert!(!begin(3).is_refused());
}

#[test]
fn a_newcomer_uses_the_healthy_shards_for_counters_and_bans() {
    let apart = |cluster: &Cluster| (cluster.home_index("rl:@events") + 1) % 3;
    let scene = Scene::new(&rule("a", "limit = '10/h'"), apart);
    let clock = scene.first.0.clock().clone();
    let newcomer = Rig(Limiter::builder(policy(&scene.text)).clock(clock).build().unwrap());
    block_on(newcomer.0.started());
    let client = scene.kept[0];
    assert_eq!([scene.first.admitted("a", client, 4), newcomer.admitted("a", client, 12)], [4, 6]);

    let usage = |client| block_on(newcomer.0.quotas().usage(&ClientId::Address(address(client))));
    wait_until("it has caught up", || newcomer.0.ban_list().is_complete());
    assert_eq!([scene.lost[0], client].map(|it| usage(it).is_local_view), [true, false]);
    let who = Attribution { by: "ann", reason: "scraping" };
    scene.first.0.ban_list().add(&[address(77).into()], None, who).unwrap();
    wait_until("the ban arrives", || newcomer.0.ban_list().covering(address(77)).is_some());
}

#[test]
fn a_slot_that_another_shard_takes_over_is_used_and_told_what_it_missed() {
    let scene = Scene::new(&rule("a", "limit = '10/h'"), |_| 0);
    let (client, [_, heir, other]) = (scene.lost[0], &scene.cluster.shards);
    assert_eq!(scene.first.admitted("a", client, 4), 4);
    let slot: usize = heir.ask(&format!("CLUSTER KEYSLOT {}", key_of(client)));
    let id: String = heir.ask("CLUSTER MYID");
    [heir, other].iter().for_each(|it| it.run(&format!("CLUSTER SETSLOT {slot} NODE {id}")));
    wait_until("the heir is told", || heir.keys().contains(&key_of(client)));
    wait_until("the other instance follows", || status(&scene.second).slots_down == 5460);
    assert_eq!(scene.second.admitted("a", client, 12), 6);
}

#[test]
fn a_cluster_that_stops_for_want_of_a_shard_is_down_as_a_whole() {
    let scene = Scene::new(&rule("a", "limit = '10/h'"), |_| 0);
    for shard in &scene.cluster.shards[1..] {
        shard.run("CONFIG SET cluster-require-full-coverage yes cluster-node-timeout 500");
    }
    wait_until("all of it is down", || {
        scene.first.wait(HOUR);
        scene.kept.iter().for_each(|client| _ = scene.first.check("a", *client));
        matches!(status(&scene.first), StoreStatus { problem: Some(_), slots_down: 0, .. })
    });
    assert_eq!(scene.first.admitted("a", 1000, 12), 10);
}
