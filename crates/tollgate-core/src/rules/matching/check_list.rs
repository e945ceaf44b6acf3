//! Adding up the checks of one request.

use smallvec::SmallVec;

use crate::{BadRequest, rules::Check};

/// The most counters that one request can touch.
pub(super) const MAX_CHECKS: usize = 256;

#[derive(Clone, Copy, Default)]
pub(super) struct EntryCost {
    last_entry: u16,
    total: u32,
}

/// Interpretations of one request are charged once between them; a batch's entries add up.
/// Returns the check's position.
pub(super) fn add_check(
    checks: &mut SmallVec<Check, 1>,
    entry_costs: &mut Vec<EntryCost>,
    check: Check,
    entry: u16,
) -> Result<usize, BadRequest> {
    let cost = check.cost;
    let index = checks.iter().position(|known| known.has_same_counter(&check));
    let index = index.unwrap_or_else(|| {
        checks.push(check);
        checks.len() - 1
    });
    if entry > 0 {
        entry_costs.resize(checks.len(), EntryCost::default());
        let so_far = &mut entry_costs[index];
        if so_far.last_entry != entry {
            *so_far = EntryCost { last_entry: entry, total: so_far.total.saturating_add(cost) };
            checks[index].cost = so_far.total;
        }
    }
    if checks.len() > MAX_CHECKS { Err(BadRequest::TooManyInterpretations) } else { Ok(index) }
}
