//! Counts of what became of requests.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tollgate_core::{Policy, Verdict, rules::Mode};

/// What became of a request, as one rule saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RuleOutcome {
    /// The request passed.
    Allowed,
    /// This rule refused it.
    Refused,
    /// A shadow rule would have refused it.
    ShadowRefused,
    /// Within this rule's limits, but refused by another rule.
    RefusedElsewhere,
    /// This rule exempted it.
    Exempt,
}

impl RuleOutcome {
    /// Every outcome.
    pub const ALL: [Self; 5] =
        [Self::Allowed, Self::Refused, Self::ShadowRefused, Self::RefusedElsewhere, Self::Exempt];

    /// Its label in metrics.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Refused => "refused",
            Self::ShadowRefused => "shadow_refused",
            Self::RefusedElsewhere => "refused_elsewhere",
            Self::Exempt => "exempt",
        }
    }
}

/// Aligned so that two busy rules do not share a cache line.
#[derive(Debug, Default)]
#[repr(align(64))]
pub struct Stats([AtomicU64; RuleOutcome::ALL.len()]);

impl Stats {
    /// How many requests have had this outcome.
    pub fn count(&self, outcome: RuleOutcome) -> u64 {
        self.0[outcome as usize].load(Relaxed)
    }

    fn record(&self, outcome: RuleOutcome) {
        self.0[outcome as usize].fetch_add(1, Relaxed);
    }
}

/// Counts a verdict in the `stats` of its rules.
pub(super) fn record(stats: &[Arc<Stats>], policy: &Policy, verdict: &Verdict) {
    for (check, standing) in verdict.checks() {
        let rule = &policy.rules()[check.rule];
        // A rule with a limit and `concurrency` has one outcome for the two.
        if check.is_permit && !rule.limits.is_empty() {
            continue;
        }
        let is_refused = standing.refused
            || rule.concurrency.is_some()
                && verdict.checks().any(|(other, standing)| {
                    standing.refused && other.rule == check.rule && other.key == check.key
                });
        stats[check.rule].record(match (is_refused, rule.mode) {
            (true, Mode::Enforce) => RuleOutcome::Refused,
            (true, _) => RuleOutcome::ShadowRefused,
            (false, _) if verdict.is_refused() => RuleOutcome::RefusedElsewhere,
            (false, _) => RuleOutcome::Allowed,
        });
    }
    if let Some(rule) = verdict.matched().exempted_by {
        stats[rule].record(RuleOutcome::Exempt);
    }
}
