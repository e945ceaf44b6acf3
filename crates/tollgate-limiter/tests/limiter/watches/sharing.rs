use redis_servers::{Server, wait_until};
use tollgate_core::time::{HOUR, MINUTE};

use super::{SENSITIVE, VOLUME, WALK, count, watching};
use crate::{
    stores::{Store, shared},
    support::Rig,
};

fn pair(store: &str, watch: &str) -> [Rig; 2] {
    let text = store.to_owned() + &watching(watch);
    [(); 2].map(|()| Rig::new(&text))
}

#[test]
fn two_instances_find_what_neither_sees_enough_of() {
    let kinds = [(WALK, "ids", 50), (SENSITIVE, "reads", 70), (VOLUME, "requests", 70)];
    for store in [Store::Redis, Store::Valkey, Store::Cluster] {
        for (watch, measure, total) in kinds {
            let pair = pair(&store.settings(), watch);
            assert!(pair[0].read("a {b}", "/cvs/#", 0..35).is_empty());
            assert_eq!(count(&pair[1].read("a {b}", "/cvs/#", 15..50), measure), total);
            assert!(pair[0].read("a {b}", "/cvs/#", 50..80).is_empty(), "one instance opens it");
            wait_until("both have it", || {
                pair.iter().all(|rig| rig.0.cases().list(usize::MAX, |_| true).len() == 1)
            });
        }
    }
}

#[test]
fn a_login_that_another_instance_saw_long_ago_is_not_new() {
    let pair = pair(&Store::Redis.settings(), SENSITIVE);
    pair[0].read("ada.old", "/elsewhere", [0]);
    pair.iter().for_each(|rig| rig.wait(HOUR));
    pair[0].0.run_watches();
    assert!(pair[1].read("ada.old", "/cvs/#", 0..100).is_empty());
    assert_eq!(count(&pair[1].read("ada.new", "/cvs/#", 0..50), "reads"), 50);
}

#[test]
fn keys_expire_and_escape_the_account() {
    let server = Server::start();
    let [rig, _] = pair(&shared(&server.url(), "rl"), WALK);
    rig.read("a {b}:c", "/cvs/#", 0..30);
    let left: i64 = server.ask("TTL rl:@watch:1:user=a%20%7Bb%7D%3Ac");
    assert!((1..=3600).contains(&left), "{:?}", server.keys());
}

#[test]
fn an_outage_leaves_the_local_view_and_is_made_up_for() {
    let mut server = Server::start();
    let pair = pair(&shared(&server.url(), "rl").replace("refuse", "local"), WALK);
    pair[0].read("split", "/cvs/#", 0..10);
    server.kill();
    assert_eq!(count(&pair[0].read("alone", "/cvs/#", 0..50), "ids"), 50);
    assert!(pair[0].read("split", "/cvs/#", 10..30).is_empty());
    assert!(pair[1].read("split", "/cvs/#", 30..60).is_empty());
    server.restart();
    pair.iter().for_each(|rig| rig.wait(MINUTE));
    assert!(pair[0].0.run_watches().is_empty());
    assert_eq!(count(&pair[1].0.run_watches(), "ids"), 60);
}
