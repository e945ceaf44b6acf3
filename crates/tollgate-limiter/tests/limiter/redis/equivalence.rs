//! The script and the Rust give the same standings on random traces.

use std::time::Duration;

use futures_util::future::join_all;
use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    sample::select,
    test_runner::{Config, RngSeed, TestRunner},
};
use tollgate_core::time::{Millis, SECOND};
use tollgate_limiter::{Clock, Limiter};

use super::on_this_thread;
use crate::{
    stores::Store,
    support::{START, decide, rule},
};

/// Round pauses and windows meet exactly at boundaries.
const ROUND: Millis = 10 * SECOND;

/// A pause, the instance to use, and requests that arrive together: a client and a path each.
type Step = (Millis, usize, Vec<(u32, &'static str)>);

fn settings() -> impl Strategy<Value = String> {
    let window = prop_oneof![2..12 * ROUND, (1..9u64).prop_map(|count| count * ROUND)];
    let algorithm = select(&["fixed", "sliding", "token-bucket", "lockout"][..]);
    let mode = select(&["enforce", "enforce", "shadow"][..]);
    let key = select(&["ip", "ip", "global"][..]);
    (btree_map(window, 3..12u32, 1..=3), algorithm, mode, key, 1..=3u32, 0..9u32).prop_map(
        |(tiers, algorithm, mode, key, cost, burst)| {
            let rates: Vec<_> =
                tiers.iter().map(|(window, amount)| format!("{amount}/{window}ms")).collect();
            let has_burst = algorithm == "token-bucket" && burst >= cost;
            let burst = if has_burst { format!("burst = {burst}") } else { String::new() };
            format!(
                "limit = {rates:?}\nalgorithm = '{algorithm}'\nmode = '{mode}'\nkey = '{key}'\n\
                 cost = {cost}\n{burst}"
            )
        },
    )
}

fn step(most_together: usize) -> impl Strategy<Value = Step> {
    let pause =
        prop_oneof![4 => Just(0), 2 => 1..ROUND, 2 => (1..5u64).prop_map(|count| count * ROUND)];
    (pause, 0..2usize, vec((0..2u32, select(&["/a", "/a", "/other"][..])), 1..=most_together))
}

/// The last rule matches `/a`. The others match everything, and continue.
fn policy_of(rules: &[String]) -> String {
    let (last, outer) = rules.split_last().unwrap();
    let mut text = rule("idle", "limit = '1000/s'");
    for (index, settings) in outer.iter().enumerate() {
        text += &format!("[[rule]]\nname = 'outer{index}'\ncontinue = true\n{settings}\n");
    }
    text + &rule("a", last)
}

async fn answer(limiter: &Limiter, (client, path): (u32, &str)) -> String {
    let verdict = decide(limiter, http::Request::get(path), b"", client).await;
    format!("refused: {}, {:?}", verdict.is_refused(), verdict.standings())
}

async fn compare(store: Store, rules: &[String], steps: &[Step]) -> Result<(), TestCaseError> {
    let (text, clock) = (policy_of(rules), Clock::virtual_at(START));
    let (memory, shared) = (on_this_thread(&text, &clock).await, store.settings() + &text);
    // Two, so that neither mirror knows enough to stand in for the script.
    let instances = [on_this_thread(&shared, &clock).await, on_this_thread(&shared, &clock).await];
    for (index, (pause, instance, requests)) in steps.iter().enumerate() {
        clock.advance(Duration::from_millis(*pause));
        let instance = &instances[*instance];
        let expected = join_all(requests.iter().map(|one| answer(&memory, *one))).await;
        let found = join_all(requests.iter().map(|one| answer(instance, *one))).await;
        prop_assert_eq!(found, expected, "step {}", index);
        if store == Store::Cluster {
            // What is to be given back goes no later than the next request.
            answer(instance, (0, "/idle")).await;
        }
    }
    Ok(())
}

fn agrees_with_memory(store: Store, seed: u64, most_rules: usize, most_together: usize) {
    let config = Config {
        cases: 80,
        rng_seed: RngSeed::Fixed(seed),
        failure_persistence: None,
        max_shrink_iters: 300,
        ..Config::default()
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let cases = (vec(settings(), 1..=most_rules), vec(step(most_together), 1..40));
    let result = TestRunner::new(config)
        .run(&cases, |(rules, steps)| runtime.block_on(compare(store, &rules, &steps)));
    result.unwrap_or_else(|why| panic!("{why}"));
}

#[test]
fn redis_decides_batches_under_several_rules_as_memory_does() {
    agrees_with_memory(Store::Redis, 1, 3, 6);
}

#[test]
fn valkey_decides_batches_under_several_rules_as_memory_does() {
    agrees_with_memory(Store::Valkey, 2, 3, 6);
}

#[test]
fn a_cluster_decides_batches_under_one_rule_as_memory_does() {
    agrees_with_memory(Store::Cluster, 3, 1, 6);
}

/// In a batch, a charge that is yet to be given back may refuse the next request.
#[test]
fn a_cluster_decides_single_requests_under_several_rules_as_memory_does() {
    agrees_with_memory(Store::Cluster, 4, 3, 1);
}
