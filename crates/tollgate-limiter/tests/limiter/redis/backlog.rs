//! More requests at once than one script call takes.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use redis_servers::{Flow, Relay, Server};
use tollgate_core::time::MINUTE;
use tollgate_limiter::{Admission, Clock, Limiter, Peer, Request, StoreStatus};

use super::on_this_thread;
use crate::{
    stores::{Store, shared},
    support::{START, address, rule},
};

/// The most that a trip carries.
const TRIP: u32 = 8192;

/// A request of each client, all queued before the first trip.
async fn burst(limiter: &Limiter, clients: impl Iterator<Item = u32>) -> Vec<Admission> {
    let (head, ()) = http::Request::get("/a").body(()).unwrap().into_parts();
    let request = async |client| {
        limiter.decide(&Request::new(&head, Peer::Ip(address(client)))).await.unwrap()
    };
    tokio::task::unconstrained(join_all(clients.map(request))).await
}

fn passed(decisions: &[Admission]) -> Vec<usize> {
    (0..decisions.len()).filter(|turn| !decisions[*turn].is_refused()).collect()
}

fn status(limiter: &Limiter) -> StoreStatus {
    limiter.store_status().unwrap()
}

async fn limiter_on(store: Store, settings: &str) -> Limiter {
    on_this_thread(&(store.settings() + &rule("a", settings)), &Clock::virtual_at(START)).await
}

#[tokio::test]
async fn a_backlog_takes_one_trip_and_is_decided_in_order() {
    for store in [Store::Redis, Store::Valkey, Store::Cluster] {
        let (since, limiter) = (Instant::now(), limiter_on(store, "limit = '2/h'").await);
        let decisions = burst(&limiter, (0..3000).map(|turn| turn % 1000)).await;
        assert_eq!(passed(&decisions), Vec::from_iter(0..2000));
        let (status, heartbeats) = (status(&limiter), since.elapsed().as_secs());
        assert!(status.decided == 3000 && status.round_trips <= 1 + heartbeats, "{status:?}");
    }
}

#[tokio::test]
async fn a_crowd_too_large_for_one_trip_is_decided_exactly() {
    let limiter = limiter_on(Store::Redis, "limit = '1/h'").await;
    let decisions = burst(&limiter, (0..10_000).map(|turn| turn % 9000)).await;
    assert_eq!(passed(&decisions), Vec::from_iter(0..9000));
}

#[tokio::test]
async fn one_clients_queued_burst_takes_one_trip() {
    let limiter = limiter_on(Store::Redis, "limit = '3/h'").await;
    assert_eq!(passed(&burst(&limiter, (0..2 * TRIP).map(|_| 1)).await), [0, 1, 2]);
    assert_eq!(status(&limiter).decided, u64::from(TRIP));
}

#[tokio::test]
async fn a_backlog_gets_no_more_places_than_there_are() {
    for store in [Store::Redis, Store::Cluster] {
        let limiter = limiter_on(store, "concurrency = 2").await;
        let decisions = burst(&limiter, (0..2100).map(|turn| turn % 700)).await;
        assert_eq!(passed(&decisions), Vec::from_iter(0..1400));
    }
}

#[tokio::test]
async fn what_has_waited_too_long_behind_full_trips_is_turned_away_and_spends_nothing() {
    let (server, clock) = (Server::start(), Clock::virtual_at(START));
    let relay = Relay::to(&server);
    let text = rule("a", "limit = '1/h'\non_failure = 'local'");
    let limiter = on_this_thread(&(shared(&relay.url(), "rl") + &text), &clock).await;
    relay.set(Flow::PassUntil("rl:a:"), Flow::Pass);
    let slow_answer = async {
        while server.ask::<u32>("DBSIZE") == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        clock.advance(Duration::from_millis(MINUTE));
        relay.set(Flow::Pass, Flow::Pass);
    };
    let (decisions, ()) = tokio::join!(burst(&limiter, 0..TRIP + 100), slow_answer);
    assert_eq!(passed(&decisions), Vec::from_iter(0..TRIP as usize));
    assert!(decisions[TRIP as usize..].iter().all(|decision| decision.standings()[0].uncounted));
    let StoreStatus { decided, fallbacks, outages, .. } = status(&limiter);
    assert_eq!((decided, fallbacks, outages), (u64::from(TRIP), 100, 0));
    assert_eq!(passed(&burst(&limiter, TRIP..TRIP + 100).await).len(), 100);
}

#[tokio::test]
async fn looks_that_have_waited_too_long_behind_full_trips_are_not_sent_and_take_no_room() {
    let (server, clock) = (Server::start(), Clock::virtual_at(START));
    let relay = Relay::to(&server);
    let text = shared(&relay.url(), "rl") + &rule("a", "limit = '1/h'\non_failure = 'local'");
    let limiter = on_this_thread(&text, &clock).await;
    let rule = limiter.rule("a").unwrap();
    relay.set(Flow::PassUntil("rl:a:"), Flow::Pass);
    let slow_answer = async {
        while server.ask::<u32>("DBSIZE") == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        clock.advance(Duration::from_millis(MINUTE));
        relay.set(Flow::Pass, Flow::Pass);
    };
    let looks = join_all((1..TRIP + 100).map(|client| rule.look(address(client))));
    let requests = async { tokio::join!(biased; rule.check(address(0)), looks).1 };
    let (looks, ()) = tokio::join!(tokio::task::unconstrained(requests), slow_answer);
    assert_eq!(looks.iter().filter(|standing| standing.local).count(), 100);
    assert_eq!(limiter.engine().table_usage(0).clients, 1);
}

/// Until the store is back, and has heard all that is owed.
async fn await_recovery(limiter: &Limiter) {
    let since = Instant::now();
    while status(limiter).problem.is_some() || status(limiter).unreported > 0 {
        assert!(since.elapsed().as_secs() < 40, "{:?}", status(limiter));
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    burst(limiter, [u32::from(u16::MAX)].into_iter()).await;
}

#[tokio::test]
async fn a_trip_that_stalls_while_a_new_connection_works_is_counted_once() {
    let (server, clock) = (Server::start(), Clock::virtual_at(START));
    let relay = Relay::to(&server);
    let text = rule("a", "limit = '2/h'\non_failure = 'local'");
    let hasty = shared(&relay.url(), "rl").replace("10s", "600ms");
    let limiter = on_this_thread(&(hasty + &text), &clock).await;
    let stalled = relay.holding_open_connections();
    relay.set(stalled, Flow::Pass);
    assert_eq!(passed(&burst(&limiter, 0..2500).await).len(), 2500);
    // Past one more timeout, and short of the last batches' deadlines.
    tokio::time::sleep(Duration::from_millis(1200)).await;
    relay.set(Flow::Pass, stalled);
    tokio::time::sleep(Duration::from_millis(200)).await;
    await_recovery(&limiter).await;
    let other = on_this_thread(&(shared(&server.url(), "rl") + &text), &clock).await;
    assert_eq!(passed(&burst(&other, 0..2500).await).len(), 2500);
}

#[tokio::test]
async fn a_refund_ahead_of_many_debts_keeps_its_own() {
    let (server, clock) = (Server::start(), Clock::virtual_at(START));
    let relay = Relay::to(&server);
    let text = rule("a", "limit = '2/h'\non_failure = 'local'\nrefund_on = '5xx'");
    let limiter = on_this_thread(&(shared(&relay.url(), "rl") + &text), &clock).await;
    let before = burst(&limiter, 0..20).await;
    relay.set(Flow::Cut, Flow::Cut);
    burst(&limiter, 20..2000).await;
    for mut decision in before {
        let status = http::StatusCode::BAD_GATEWAY;
        decision.settle(status, &http::HeaderMap::new()).await;
    }
    assert_eq!(passed(&burst(&limiter, (0..20).chain(0..20)).await).len(), 40);
    relay.set(Flow::Pass, Flow::Pass);
    await_recovery(&limiter).await;
    let other = on_this_thread(&(shared(&server.url(), "rl") + &text), &clock).await;
    assert!(passed(&burst(&other, 0..20).await).is_empty());
}

#[tokio::test]
async fn a_backlog_whose_replies_are_late_is_counted_once() {
    let (server, clock) = (Server::start(), Clock::virtual_at(START));
    let relay = Relay::to(&server);
    let text = rule("a", "limit = '2/h'\non_failure = 'local'");
    let hasty = shared(&relay.url(), "rl").replace("10s", "1s");
    let limiter = on_this_thread(&(hasty + &text), &clock).await;
    relay.set(Flow::PassUntil("rl:a:"), Flow::Pass);
    assert_eq!(passed(&burst(&limiter, 0..2000).await).len(), 2000);
    assert_eq!(status(&limiter).fallbacks, 2000);
    relay.set(Flow::Pass, Flow::Pass);
    await_recovery(&limiter).await;
    let other = on_this_thread(&(shared(&server.url(), "rl") + &text), &clock).await;
    let decisions = burst(&other, (0..4000).map(|turn| turn % 2000)).await;
    assert_eq!(passed(&decisions), Vec::from_iter(0..2000));
}
