//! The store's state in logs, metrics and `/readyz`.

use redis_servers::{Program, Server};
use serde_json::json;

use super::rig::{PATIENT, instance};

#[test]
fn an_outage_shows_from_start_to_end_even_without_traffic() {
    let mut server = Server::start();
    let site = instance(&server.url(), PATIENT);
    let gauges = || {
        ["up", "outages_total", "unreported"]
            .map(|name| site.metric(&format!("tollgate_store_{name}"), &[]))
    };
    assert_eq!(site.await_log("\"listening\"")["store"], server.url());
    assert_eq!(site.readiness(), json!({ "status": "ready", "store": "up" }));
    assert_eq!(site.spend(1, 12), 10);
    assert_eq!(gauges(), [1, 0, 0]);

    server.kill();
    assert!(site.await_outage().contains(&server.address()));
    assert_eq!(site.readiness()["store"], "down");
    assert_eq!(site.await_log("the store is down")["level"], "ERROR");
    assert_eq!([site.spend(2, 3), site.spend(3, 1)], [3, 1]);
    assert_eq!(gauges(), [0, 1, 2]);
    assert_eq!(["store", "known_refusal", "fallback"].map(|way| site.decided_by(way)), [10, 2, 4]);
    assert!(site.metric("tollgate_store_round_trips_total", &[]) >= 10);

    server.restart();
    site.await_recovery();
    site.await_log("the store is back");
    assert_eq!(gauges(), [1, 1, 0]);
    assert_eq!(site.log().matches("the store is down").count(), 1);
}

#[test]
fn a_server_that_evicts_is_warned_of_once_and_stays_in_use() {
    for program in [Program::Redis, Program::Valkey] {
        let mut server = Server::with(program, "maxmemory 64mb\nmaxmemory-policy allkeys-lru");
        let site = instance(&server.url(), PATIENT);
        server.kill();
        site.await_outage();
        server.restart();
        site.await_recovery();
        site.await_log("the store is back");

        let readiness = site.readiness();
        assert_eq!(readiness["status"], "ready");
        let warning = readiness["warning"].as_str().unwrap();
        for words in [&server.address(), "allkeys-lru", "set `maxmemory-policy noeviction`"] {
            assert!(warning.contains(words), "{warning}");
        }
        assert_eq!(site.await_log(warning)["level"], "WARN");
        assert_eq!(site.log().matches(warning).count(), 1);
        assert_eq!(site.metric("tollgate_store_may_evict", &[]), 1);

        server.run("CONFIG SET maxmemory-policy noeviction");
        server.run("CLIENT KILL TYPE normal");
        redis_servers::wait_until("the warning ends", || site.readiness()["warning"].is_null());
    }
}

#[test]
fn a_server_that_cannot_evict_or_will_not_say_is_not_warned_of() {
    for settings in [
        "maxmemory 64mb",
        "maxmemory-policy allkeys-lru",
        "maxmemory 64mb\nmaxmemory-policy allkeys-lru\nuser default on nopass ~* +@all -info",
    ] {
        let server = Server::with(Program::Redis, settings);
        let site = instance(&server.url(), PATIENT);
        assert_eq!((site.spend(1, 12), site.decided_by("store")), (10, 10));
        assert_eq!(site.readiness(), json!({ "status": "ready", "store": "up" }), "{settings}");
        assert_eq!(site.metric("tollgate_store_may_evict", &[]), 0);
    }
}
