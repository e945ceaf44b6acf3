//! What a store is asked about one counter.

use std::sync::Arc;

use crate::{algorithms::Limit, identity::Key};

/// One counter of one rule, and what the request costs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// The position in [`RuleSet::rules`](super::RuleSet::rules).
    pub rule: usize,
    pub key: Key,
    pub cost: u32,
    /// An account's own limits, in place of the rule's. Their windows and algorithm are the same.
    pub own_limits: Option<Arc<[Limit]>>,
    /// It asks for a place under `concurrency`, which is then its own limit.
    pub is_permit: bool,
    /// Under `distinct`, what is charged beyond `cost` if it is new.
    pub values: Option<Arc<Values>>,
}

/// The values that a request reads under a rule with `distinct`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Values {
    /// For each value, the counter of its reads. The value is paid for when that leaves zero, and
    /// paid back when it returns there, so a refund never frees what another request has read.
    pub markers: Vec<Check>,
    /// What a new value costs.
    pub cost: u32,
}

impl Check {
    #[inline(always)]
    pub fn new(rule: usize, key: Key, cost: u32) -> Self {
        Self { rule, key, cost, own_limits: None, is_permit: false, values: None }
    }

    /// The limits that it is held to, given those of its rule.
    #[inline(always)]
    pub fn limits<'a>(&'a self, usual: &'a [Limit]) -> &'a [Limit] {
        self.own_limits.as_deref().unwrap_or(usual)
    }

    /// What this check of user `from` would be for the same request by user `to`.
    pub fn for_other_user(&self, from: &str, to: &str) -> Self {
        let values = self.values.as_ref().map(|values| {
            let markers = values.markers.iter().map(|marker| marker.for_other_user(from, to));
            Arc::new(Values { markers: markers.collect(), cost: values.cost })
        });
        Self { key: self.key.for_other_user(from, to), values, ..self.clone() }
    }

    pub fn has_same_counter(&self, other: &Self) -> bool {
        self.rule == other.rule && self.key == other.key && self.is_permit == other.is_permit
    }

    /// One of the places that a rule's `concurrency` gives a key.
    pub fn permit(rule: usize, key: Key, limit: Arc<[Limit]>) -> Self {
        Self { is_permit: true, own_limits: Some(limit), ..Self::new(rule, key, 1) }
    }

    #[inline(always)]
    pub fn markers(&self) -> &[Self] {
        self.values.as_ref().map_or(&[], |values| &values.markers)
    }

    /// The whole cost, if this many of its values are new.
    #[inline(always)]
    pub fn cost_with(&self, new_values: u16) -> u32 {
        let each = self.values.as_ref().map_or(0, |values| values.cost);
        self.cost.saturating_add(each.saturating_mul(new_values.into()))
    }
}
