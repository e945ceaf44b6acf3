//! How the limits of one rule correspond before and after a reload. A rule has no two limits with
//! the same window, so windows tell its tiers apart.

use tollgate_core::{
    algorithms::{Algorithm, Limit},
    time::Millis,
};

fn shape(limit: &Limit) -> (Algorithm, Millis) {
    (limit.algorithm, limit.window)
}

/// Whether counters that were kept under the one mean the same under the other.
pub(crate) fn has_same_shape(one: &[Limit], other: &[Limit]) -> bool {
    one.iter().map(shape).eq(other.iter().map(shape))
}

/// For each new limit, the old one whose count it takes over: the one with the same window, or
/// else the next that is left without a successor.
pub(crate) fn lineage(new: &[Limit], old: &[Limit]) -> Vec<Option<usize>> {
    let same_window = |limits: &[Limit], limit: &Limit| {
        limits.iter().position(|other| other.window == limit.window)
    };
    let mut orphans = (0..old.len()).filter(|tier| same_window(new, &old[*tier]).is_none());
    new.iter().map(|limit| same_window(old, limit).or_else(|| orphans.next())).collect()
}

/// The limits in force for a check that was made under `old`, and held to `asked`. The client's
/// own rates carry over to the tiers that have kept their shape.
pub(crate) fn limits_in_force(
    asked: &[Limit],
    old: &[Limit],
    new: &[Limit],
) -> impl Iterator<Item = Limit> + Clone {
    new.iter().map(|limit| {
        *asked.iter().find(|own| shape(own) == shape(limit) && !old.contains(own)).unwrap_or(limit)
    })
}

/// The tier among `limits` whose window is nearest to that of `named`.
pub(crate) fn nearest_tier(limits: &[Limit], named: &Limit) -> u8 {
    let distance = |tier: &usize| limits[*tier].window.abs_diff(named.window);
    (0..limits.len()).min_by_key(distance).unwrap_or(0) as u8
}
