//! What a store is asked about one counter.

use std::sync::Arc;

use crate::{algorithms::Limit, identity::Key};

/// One counter of one rule, and what the request costs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// The position in [`RuleSet::rules`](super::RuleSet::rules).
    pub rule: usize,
    /// What the request is counted under.
    pub key: Key,
    /// What the request spends.
    pub cost: u32,
    /// An account's own limits, which have the windows and the algorithm of the rule's.
    pub own_limits: Option<Arc<[Limit]>>,
    /// Whether it asks for a permit under `concurrency`, which is then its own limit.
    pub is_permit: bool,
    /// Under `distinct`, what is charged beyond `cost` if it is new.
    pub values: Option<Arc<DistinctValues>>,
}

/// The values that a request reads under a rule with `distinct`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DistinctValues {
    /// For each value a counter of its reads, so that it is paid back only when no other request
    /// has read it.
    pub markers: Vec<Check>,
    /// What a new value costs.
    pub cost: u32,
}

impl Check {
    /// A check against the rule's own limits.
    #[inline]
    pub fn new(rule: usize, key: Key, cost: u32) -> Self {
        Self { rule, key, cost, own_limits: None, is_permit: false, values: None }
    }

    /// The limits that it is held to, given those of its rule.
    #[inline]
    pub fn limits<'a>(&'a self, usual: &'a [Limit]) -> &'a [Limit] {
        self.own_limits.as_deref().unwrap_or(usual)
    }

    /// What this check of user `from` would be for the same request by user `to`.
    pub fn for_other_user(&self, from: &str, to: &str) -> Self {
        let values = self.values.as_ref().map(|values| {
            let markers = values.markers.iter().map(|marker| marker.for_other_user(from, to));
            Arc::new(DistinctValues { markers: markers.collect(), cost: values.cost })
        });
        Self { key: self.key.for_other_user(from, to), values, ..self.clone() }
    }

    /// Whether both are charged to one counter.
    pub fn has_same_counter(&self, other: &Self) -> bool {
        self.rule == other.rule && self.key == other.key && self.is_permit == other.is_permit
    }

    /// A check for one of the permits that a rule's `concurrency` gives a key.
    pub fn permit(rule: usize, key: Key, limit: Arc<[Limit]>) -> Self {
        Self { is_permit: true, own_limits: Some(limit), ..Self::new(rule, key, 1) }
    }

    /// The counters of the values that it reads under `distinct`.
    #[inline]
    pub fn markers(&self) -> &[Self] {
        self.values.as_ref().map_or(&[], |values| &values.markers)
    }

    /// The whole cost, if this many of its values are new.
    #[inline]
    pub fn cost_with(&self, new_values: u16) -> u32 {
        let each = self.values.as_ref().map_or(0, |values| values.cost);
        self.cost.saturating_add(each.saturating_mul(new_values.into()))
    }
}
