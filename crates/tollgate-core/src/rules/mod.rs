//! The rules of a policy: which of them a request matches, and what their counters add up to.

pub(crate) mod key;
pub(crate) mod matching;
pub(crate) mod routing;
mod rule;
mod statuses;
mod verdict;

pub use self::{
    key::{Key, KeyPart, KeyText},
    matching::{Check, RuleMatch, Values, X_FORWARDED_HOST},
    routing::{HostPattern, Pattern},
    rule::{Concurrency, Distinct, MAX_TIERS, Mode, OnFailure, Rule, When},
    statuses::Statuses,
    verdict::{AllOrNothing, Standings, Verdict},
};
pub(crate) use self::{
    matching::Misfit,
    routing::{Router, Routes, Segment},
};
