use proptest::{
    collection::{btree_map, vec},
    prelude::*,
    test_runner::{Config, RngSeed, TestRunner},
};
use tollgate_core::{
    algorithms::Algorithm,
    time::{Millis, SECOND},
};

use crate::{
    model::{Attempt, Tier},
    stores::{Store, on_every_store},
    support::{START, rule},
};

#[derive(Clone, Copy, Debug)]
enum Pause {
    For(Millis),
    /// A tier's window less a millisecond, plus this many.
    AroundWindow(usize, Millis),
    /// The last `Retry-After`, if the last request was refused.
    AsTold,
}

fn pause() -> impl Strategy<Value = Pause> {
    prop_oneof![
        6 => Just(Pause::For(0)),
        3 => (1..700u64).prop_map(Pause::For),
        1 => (1..30_000u64).prop_map(Pause::For),
        1 => (0..3usize, 0..3u64).prop_map(|(tier, extra)| Pause::AroundWindow(tier, extra)),
        2 => Just(Pause::AsTold),
    ]
}

/// The same rule at any cost: a reload is how one counter comes to see different costs.
fn policy_of(tiers: &[Tier], cost: u64) -> String {
    let rates: Vec<_> =
        tiers.iter().map(|tier| format!("{}/{}ms", tier.amount, tier.window)).collect();
    let algorithm = tiers[0].algorithm.as_str();
    let mut settings = format!("limit = {rates:?}\nalgorithm = '{algorithm}'\ncost = {cost}\n");
    if tiers[0].capacity != tiers[0].amount {
        settings += &format!("burst = {}", tiers[0].capacity);
    }
    rule("a", &settings)
}

fn compare(store: Store, tiers: &[Tier], steps: &[(Pause, u64)]) -> Result<(), TestCaseError> {
    let most = tiers.iter().map(|tier| tier.capacity).min().unwrap();
    let (mut now, mut cost, mut told, mut log) = (START, 1, None, Vec::new());
    let rig = store.rig(&policy_of(tiers, cost));
    for (step, &(pause, wanted)) in steps.iter().enumerate() {
        let is_retry = matches!(pause, Pause::AsTold) && told.is_some();
        let time = match pause {
            Pause::For(time) => time,
            Pause::AroundWindow(tier, extra) => tiers[tier % tiers.len()].window - 1 + extra,
            Pause::AsTold => told.unwrap_or(0) * SECOND,
        };
        rig.wait(time);
        now += time;
        if step % 8 == 0 && !is_retry {
            cost = wanted.min(most);
            rig.reload(&policy_of(tiers, cost));
            rig.0.sweep();
        }

        let left: Vec<u64> = tiers.iter().map(|tier| tier.left(&log, now)).collect();
        let least = *left.iter().min().unwrap();
        let standing = rig.check("a", 1);
        let named = usize::from(standing.tier);
        prop_assert_eq!(standing.refused, least < cost, "step {}", step);
        prop_assert!(!(is_retry && standing.refused), "a retry at Retry-After was refused");
        prop_assert_eq!(u64::from(standing.limit), tiers[named].capacity);

        log.push(Attempt { at: now, cost: if standing.refused { 0 } else { cost } });
        told = standing.retry_after();
        if standing.refused {
            let waits: Vec<_> = tiers.iter().map(|tier| tier.wait(&log, cost, now)).collect();
            let longest = *waits.iter().max().unwrap();
            prop_assert_eq!((standing.reset, waits[named]), (longest, longest));
            prop_assert_eq!(told, Some(longest.div_ceil(SECOND)));
            prop_assert_eq!(u64::from(standing.remaining), left[named]);
        } else {
            prop_assert_eq!((u64::from(standing.remaining), left[named]), (least - cost, least));
        }
    }
    Ok(())
}

fn agrees_with_the_model(store: Store, algorithm: Algorithm) {
    let config = Config {
        cases: if store == Store::Memory { 120 } else { 30 },
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let window = prop_oneof![2..12_000u64, (1..10u64).prop_map(|seconds| seconds * SECOND)];
    let cases = (btree_map(window, 1..14u64, 1..=3), 0..9u64, vec((pause(), 1..4u64), 1..48));
    let result = TestRunner::new(config).run(&cases, |(rates, burst, steps)| {
        let tier = |(window, amount)| Tier { algorithm, amount, capacity: amount, window };
        let mut tiers: Vec<Tier> = rates.into_iter().map(tier).collect();
        if algorithm == Algorithm::TokenBucket && burst > 0 {
            tiers[0].capacity = burst;
        }
        compare(store, &tiers, &steps)
    });
    result.unwrap_or_else(|why| panic!("{why}"));
}

fn fixed_agrees_with_the_model(store: Store) {
    agrees_with_the_model(store, Algorithm::Fixed);
}

fn sliding_agrees_with_the_model(store: Store) {
    agrees_with_the_model(store, Algorithm::Sliding);
}

fn token_bucket_agrees_with_the_model(store: Store) {
    agrees_with_the_model(store, Algorithm::TokenBucket);
}

fn lockout_agrees_with_the_model(store: Store) {
    agrees_with_the_model(store, Algorithm::Lockout);
}

fn only_fixed_admits_a_burst_twice_across_a_boundary(store: Store) {
    for (algorithm, burst) in [("fixed", 19), ("sliding", 9), ("token-bucket", 10), ("lockout", 9)]
    {
        let rig = store.rig(&rule("a", &format!("limit = '10/min'\nalgorithm = '{algorithm}'")));
        rig.check("a", 1);
        rig.wait(60 * SECOND - 1);
        let before = rig.admitted("a", 1, 30);
        rig.wait(1);
        assert_eq!(before + rig.admitted("a", 1, 30), burst, "{algorithm}");
    }
}

fn a_tie_names_the_tier_that_resets_later(store: Store) {
    for (limit, tier) in [("['5/min', '5/h']", 1), ("['5/h', '5/min']", 0)] {
        let rig = store.rig(&rule("a", &format!("limit = {limit}")));
        assert_eq!(rig.check("a", 1).tier, tier);
    }
}

fn the_largest_limits_are_exact(store: Store) {
    for algorithm in ["fixed", "sliding", "token-bucket", "lockout"] {
        for (amount, cost) in
            [(4_194_303, 1_398_101), (4_194_306, 1_398_102), (1_000_000_000, 333_333_333)]
        {
            let settings =
                format!("limit = '{amount}/h'\ncost = {cost}\nalgorithm = '{algorithm}'");
            assert_eq!(store.rig(&rule("a", &settings)).admitted("a", 1, 9), 3, "{settings}");
        }
    }
}

fn a_client_under_its_limit_is_never_refused(store: Store) {
    for algorithm in ["fixed", "sliding", "token-bucket"] {
        let rig = store.rig(&rule("a", &format!("limit = '5/min'\nalgorithm = '{algorithm}'")));
        for _ in 0..20 {
            assert!(!rig.check("a", 1).refused, "{algorithm}");
            rig.wait(30 * SECOND);
        }
    }
}

fn a_burst_refused_by_the_minute_leaves_the_hour_alone(store: Store) {
    for limit in ["['5/min', '20/h']", "['20/h', '5/min']"] {
        let rig = store.rig(&rule("a", &format!("limit = {limit}")));
        let each_minute = [(); 5].map(|()| {
            rig.wait(60 * SECOND);
            rig.admitted("a", 1, 30)
        });
        assert_eq!(each_minute, [5, 5, 5, 5, 0]);
    }
}

fn a_bucket_polled_faster_than_it_refills_gains_nothing(store: Store) {
    let rig = store.rig(&rule("a", "limit = '3/s'\nalgorithm = 'token-bucket'"));
    let poll = |_| {
        rig.wait(100);
        rig.admitted("a", 1, 1)
    };
    assert_eq!((0..=100).map(poll).sum::<usize>(), 33);
}

on_every_store!(
    fixed_agrees_with_the_model,
    sliding_agrees_with_the_model,
    token_bucket_agrees_with_the_model,
    lockout_agrees_with_the_model,
    only_fixed_admits_a_burst_twice_across_a_boundary,
    a_tie_names_the_tier_that_resets_later,
    the_largest_limits_are_exact,
    a_client_under_its_limit_is_never_refused,
    a_burst_refused_by_the_minute_leaves_the_hour_alone,
    a_bucket_polled_faster_than_it_refills_gains_nothing,
);
