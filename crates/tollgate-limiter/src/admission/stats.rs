//! Counts of what became of requests.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What became of a request, as one rule saw it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleOutcome {
    Allowed,
    Refused,
    /// A shadow rule would have refused it.
    ShadowRefused,
    /// Within this rule's limits, but refused by another rule.
    RefusedElsewhere,
    Exempt,
}

impl RuleOutcome {
    pub const ALL: [Self; 5] =
        [Self::Allowed, Self::Refused, Self::ShadowRefused, Self::RefusedElsewhere, Self::Exempt];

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
    pub fn count(&self, outcome: RuleOutcome) -> u64 {
        self.0[outcome as usize].load(Relaxed)
    }

    pub(crate) fn record(&self, outcome: RuleOutcome) {
        self.0[outcome as usize].fetch_add(1, Relaxed);
    }
}
