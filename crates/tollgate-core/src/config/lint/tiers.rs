//! Tiers that can never be the reason for a refusal.

use super::coverage::covered;
use crate::{
    algorithms::{Algorithm, Limit},
    routing::Pattern,
    rules::{KeyPart, Rule},
    time::Millis,
};

/// A warning for each tier of `rule` that another tier always keeps from filling.
pub(super) fn idle(earlier: &[Rule], rule: &Rule) -> Vec<String> {
    let ceilings = earlier.iter().filter(|other| is_charged_with(other, rule));
    // A refund lets a client through again, so a rule that gives them bounds nothing.
    let bounds: Vec<_> = ceilings.chain([rule]).filter(|own| own.refund_on.is_empty()).collect();
    let (mut idle, mut texts) = (Vec::new(), Vec::new());
    for (position, (tier, limit)) in rule.tiers.iter().zip(&rule.limits).enumerate() {
        // It does not bound itself, and of two that bound each other one must stay.
        idle.push(position);
        let tighter = bounds.iter().find_map(|other| {
            let is_usable = |at: &usize| other.name != rule.name || !idle.contains(at);
            let keeps_under = |at: &usize| {
                Flow { limit: other.limits[*at], cost: other.cost }.fits(limit, rule.cost)
            };
            (0..other.limits.len()).filter(is_usable).find(keeps_under).map(|at| (other, at))
        });
        let Some((other, at)) = tighter else {
            idle.pop();
            continue;
        };
        texts.push(format!(
            "tier `{tier}` ({}) can never bind: `{}` ({}) lets too little through\nlower it, or remove it",
            limit.rate(),
            other.tiers[at],
            other.limits[at].rate()
        ));
    }
    texts
}

/// Whether all that one counter of `rule` is charged for is also charged to one of `earlier`.
fn is_charged_with(earlier: &Rule, rule: &Rule) -> bool {
    // Two rules can give one name to different segments.
    let is_shared = |part: &KeyPart| match part {
        KeyPart::Global => true,
        KeyPart::Path(_) => earlier.patterns == rule.patterns && rule.key.contains(part),
        _ => rule.key.contains(part),
    };
    // `/a` can take `/a.json`, which `/a/*` does not.
    let misses_suffix = |own: &Pattern| {
        let ends_with_it =
            |path: &Pattern| path.ends_in_literal() && path.segments.len() == own.segments.len();
        own.open_ended && rule.patterns.iter().any(ends_with_it)
    };
    earlier.continues
        && earlier.mode <= rule.mode
        && earlier.on_failure == rule.on_failure
        && earlier.distinct.is_none()
        && rule.distinct.is_none()
        && earlier.key.iter().all(is_shared)
        && !earlier.patterns.iter().any(misses_suffix)
        && covered(&[earlier], rule).is_some()
}

/// The requests that a limit lets through, when each costs it `cost`.
struct Flow {
    limit: Limit,
    cost: u32,
}

impl Flow {
    /// Whether `other`, to which each request costs `cost`, has room for every one of them.
    fn fits(&self, other: &Limit, cost: u32) -> bool {
        let [amount, window] = [self.limit.amount.into(), self.limit.window].map(u128::from);
        let [own_cost, cost, capacity] = [self.cost, cost, other.capacity].map(u128::from);
        let has_room = |spent: u128| spent / own_cost * cost <= capacity;
        match other.algorithm {
            Algorithm::Fixed => has_room(self.most_within(other.window)),
            // The share of the last window that is in sight shrinks as fast as this one can grow.
            Algorithm::Sliding => {
                let steady = (amount * u128::from(other.window)).div_ceil(window);
                has_room(self.most_within(2 * other.window))
                    || (2 * self.burst() + steady) * cost <= capacity * own_cost
            }
            Algorithm::TokenBucket => {
                self.burst() * cost <= capacity * own_cost
                    && amount * cost * u128::from(other.window)
                        <= u128::from(other.amount) * own_cost * window
            }
            // Its count grows for as long as attempts keep coming.
            Algorithm::Lockout => false,
        }
    }

    /// The most that is spent in any stretch of this length.
    fn most_within(&self, time: Millis) -> u128 {
        let Limit { algorithm, amount, window, capacity } = self.limit;
        match algorithm {
            Algorithm::TokenBucket => {
                u128::from(capacity) + u128::from(amount) * u128::from(time) / u128::from(window)
            }
            // The end of one window, and all those that open after it.
            _ => u128::from(amount) * u128::from(1 + time.div_ceil(window)),
        }
    }

    /// The most by which any stretch runs ahead of the steady rate.
    fn burst(&self) -> u128 {
        match self.limit.algorithm {
            Algorithm::TokenBucket => self.limit.capacity.into(),
            _ => 2 * u128::from(self.limit.amount),
        }
    }
}
