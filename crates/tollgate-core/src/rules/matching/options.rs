//! What `concurrency` and `distinct` add to a plan.

use std::{borrow::Cow, sync::Arc};

use super::{Check, EntryCost, MAX_CHECKS, RuleMatch, add_check};
use crate::{
    BadRequest, Policy,
    algorithms::{Algorithm, Limit, Rate},
    rules::{
        key::{Key, KeyPart},
        rule::Rule,
    },
};

/// A marker refuses nothing. This is the most that a compact counter holds.
const MOST_READS: u32 = (1 << 22) - 1;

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

impl Policy {
    /// What a store keeps counters for: the rules, then the markers of each that has `distinct`.
    pub fn stored_rules(&self) -> impl Iterator<Item = Cow<'_, Rule>> {
        let markers = |rule: &Rule| {
            let window = rule.limits.iter().map(|limit| limit.window).max().unwrap_or_default();
            Cow::Owned(Rule {
                name: format!("{}@seen", rule.name),
                limits: vec![Limit::new(Algorithm::Fixed, Rate { amount: MOST_READS, window })],
                cost: 1,
                concurrency: None,
                distinct: None,
                ..rule.clone()
            })
        };
        let with_markers = self.rules.iter().filter(|rule| rule.distinct.is_some());
        self.rules.iter().map(Cow::Borrowed).chain(with_markers.map(markers))
    }

    /// The position of a rule's markers in [`stored_rules`](Self::stored_rules).
    pub fn markers_of(&self, rule: &Rule) -> Option<usize> {
        rule.distinct.as_ref().map(|distinct| self.rules.len() + distinct.rank)
    }

    /// Adds one key's checks for a rule with either option. `values` are those of `distinct`.
    pub(super) fn add_with_options(
        &self,
        matched: &mut RuleMatch,
        entry_costs: &mut Vec<EntryCost>,
        check: Check,
        values: &[Key],
        entry: u16,
    ) -> Result<(), BadRequest> {
        let rule = &self.rules[check.rule];
        let address = self.clients.key(matched.client.address);
        let checks = &mut matched.checks;
        if let Some(concurrency) = &rule.concurrency {
            let place = Check::permit(check.rule, check.key.clone(), concurrency.limit.clone());
            add_check(checks, entry_costs, place, 0)?;
        }
        let (Some(distinct), Some(seen)) = (&rule.distinct, self.markers_of(rule)) else {
            if !rule.limits.is_empty() {
                add_check(checks, entry_costs, check, entry)?;
            }
            return Ok(());
        };
        let index = add_check(checks, entry_costs, Check { cost: 0, ..check.clone() }, 0)?;
        for value in values {
            if lacks_a_part(value, &distinct.parts, &address) {
                add_check(checks, entry_costs, check.clone(), entry)?;
                checks[index].cost = checks[index].cost.max(rule.cost);
                continue;
            }
            // The braces keep a marker in the same Cluster slot as its counter.
            let text =
                format!("{{{}:{}:{}}}{value}", self.store.prefix.get_ref(), rule.name, check.key);
            let marker = Check::new(seen, Key::Text(text.as_bytes().into()), 1);
            let none = || Arc::new(Values { markers: Vec::new(), cost: rule.cost });
            let markers = &mut Arc::make_mut(checks[index].values.get_or_insert_with(none)).markers;
            if !markers.contains(&marker) {
                markers.push(marker);
            }
            if checks.iter().map(|check| check.markers().len()).sum::<usize>() > MAX_CHECKS {
                return Err(BadRequest::TooManyInterpretations);
            }
        }
        Ok(())
    }
}

/// In a key, the client's address stands in for a missing part.
fn lacks_a_part(value: &Key, parts: &[KeyPart], address: &Key) -> bool {
    let (value, address) = (value.to_string(), address.to_string());
    value.split(',').zip(parts).any(|(text, part)| *part != KeyPart::Ip && text == address)
}
