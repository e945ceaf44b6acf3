//! "Can never bind", against the real arithmetic.

use proptest::prelude::*;
use tollgate_core::{
    Policy,
    algorithms::{Counter, Limit},
};

use crate::support::{policy, seeded};

fn algorithm() -> impl Strategy<Value = &'static str> + Clone {
    prop::sample::select(vec!["fixed", "sliding", "token-bucket", "lockout"])
}

fn rule(name: &str, algorithm: &str, limit: &str, cost: u32) -> String {
    format!(
        "[[rule]]\nname = '{name}'\nalgorithm = '{algorithm}'\nlimit = {limit}\ncost = {cost}\ncontinue = true\n"
    )
}

fn is_reported(policy: &Policy) -> bool {
    policy.warnings().iter().any(|warning| warning.message.starts_with("tier `loose`"))
}

/// Whether the last limit ever refuses what the first admits, for bursts after these pauses.
fn binds(limits: [(Limit, u32); 2], bursts: &[(u64, u32)]) -> bool {
    let (mut counters, mut now) = ([Counter::default(); 2], 0);
    for (pause, size) in bursts {
        now += pause;
        for _ in 0..*size {
            counters = [0, 1].map(|at| limits[at].0.advance(counters[at], now));
            let fits = [0, 1].map(|at| limits[at].0.remaining(counters[at], now) >= limits[at].1);
            if fits == [true, false] {
                return true;
            }
            counters = [0, 1].map(|at| {
                limits[at].0.record(counters[at], if fits[0] { limits[at].1 } else { 0 }, now)
            });
        }
    }
    false
}

proptest! {
    #![proptest_config(seeded(300))]

    /// The loose tier is given the smallest amount that is reported, where a mistake would show.
    #[test]
    fn a_reported_tier_refuses_nothing_that_the_other_admits(
        algorithms in [algorithm(), algorithm()],
        windows in [1..12u64, 1..30u64],
        costs in [1..3u32, 1..3u32],
        amount in 2..6u32,
        is_one_rule: bool,
        bursts in prop::collection::vec((prop_oneof![3 => 0..3u64, 1 => 0..30u64], prop_oneof![Just(1u32), Just(7)]), 300),
    ) {
        let with = |loose: u32| {
            let tight = format!("tight = '{amount}/{}ms'", windows[0]);
            let loose = format!("loose = '{loose}/{}ms'", windows[1]);
            policy(&if is_one_rule && windows[0] != windows[1] {
                rule("a", algorithms[0], &format!("{{ {loose}, {tight} }}"), costs[0])
            } else {
                rule("a", algorithms[0], &format!("{{ {tight} }}"), costs[0])
                    + &rule("b", algorithms[1], &format!("{{ {loose} }}"), costs[1])
            })
        };
        let amounts: Vec<u32> = (2..1000).collect();
        let first = amounts.partition_point(|loose| !is_reported(&with(*loose)));
        let policy = with(*amounts.get(first).unwrap_or(&1000));
        let limits = ["tight", "loose"].map(|name| {
            let (rule, _, limit) = policy.tiers().find(|(_, tier, _)| *tier == name).unwrap();
            (*limit, rule.cost)
        });
        prop_assert_eq!(is_reported(&policy), limits[1].0.algorithm.as_str() != "lockout");
        prop_assert!(!is_reported(&policy) || !binds(limits, &bursts), "{limits:?}");
    }
}

#[test]
fn a_tier_that_binds_only_across_the_end_of_a_window_is_not_reported() {
    let policy = policy(&rule("a", "fixed", "{ tight = '50/h', loose = '60/min' }", 1));
    let limits = [0, 1].map(|at| (policy.rules()[0].limits[at], 1));
    assert!(binds(limits, &[(0, 1), (3_599_999, 49), (1, 50)]));
    assert!(policy.warnings().is_empty());
}
