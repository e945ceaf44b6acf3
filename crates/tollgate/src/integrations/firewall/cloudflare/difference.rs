//! The difference between what the list holds and what it should.

use std::collections::HashSet;

use tollgate_limiter::IpNet;

use super::list::Item;

pub struct Difference<'a> {
    /// Ids, only ever of Tollgate's own entries.
    pub remove: Vec<&'a str>,
    pub add: Vec<IpNet>,
    /// The room for entries once `remove` is done.
    pub room: usize,
    /// Wanted entries that do not fit.
    pub shortfall: usize,
}

impl<'a> Difference<'a> {
    /// The front of `wanted` gets the room.
    pub fn new(items: &'a [Item], wanted: &[IpNet], max_items: usize) -> Self {
        let (own, foreign): (Vec<_>, Vec<_>) = items.iter().partition(|item| item.is_own);
        let networks = |items: &[&Item]| -> HashSet<_> {
            items.iter().filter_map(|item| item.network).collect()
        };
        let (listed, listed_by_others) = (networks(&own), networks(&foreign));
        let mut needed = wanted.iter().copied().filter(|entry| !listed_by_others.contains(entry));
        let chosen: Vec<_> =
            needed.by_ref().take(max_items.saturating_sub(foreign.len())).collect();
        let keep: HashSet<_> = chosen.iter().copied().collect();
        let stale = own.iter().filter(|item| item.network.is_none_or(|own| !keep.contains(&own)));
        let remove: Vec<_> = stale.map(|item| item.id.as_str()).collect();
        Self {
            add: chosen.into_iter().filter(|entry| !listed.contains(entry)).collect(),
            room: max_items.saturating_sub(items.len() - remove.len()),
            shortfall: needed.count(),
            remove,
        }
    }
}
