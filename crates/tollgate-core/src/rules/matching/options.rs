//! What `concurrency` and `distinct` add to a rule match.

use std::sync::Arc;

use super::check_list::{EntryCost, MAX_CHECKS, add_check};
use crate::{
    BadRequest,
    identity::Key,
    rules::{Check, DistinctValues, KeyPart, RuleMatch, RuleSet},
};

impl RuleSet {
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
            let permit = Check::permit(check.rule, check.key.clone(), concurrency.limit.clone());
            add_check(checks, entry_costs, permit, 0)?;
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
            let text = format!("{{{}:{}:{}}}{value}", self.key_prefix, rule.name, check.key);
            let marker = Check::new(seen, Key::Text(text.as_bytes().into()), 1);
            let none = || Arc::new(DistinctValues { markers: Vec::new(), cost: rule.cost });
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
