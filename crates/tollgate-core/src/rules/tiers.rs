//! Changing a tier from outside the file: for everyone, or for one account.

use std::sync::Arc;

use super::{KeyPart, Rule};
use crate::{
    InvalidValue,
    algorithms::{Limit, Rate},
    rules::RuleSet,
    text::suggest,
    time::Period,
};

/// What a compact counter holds. A policy's own larger limit gets a wider one.
const MOST_FOR_AN_ACCOUNT: u32 = 4_000_000;

impl Rule {
    /// Whether each of its counters is one account's, so that the account's own tiers apply.
    pub fn is_per_account(&self) -> bool {
        self.key.contains(&KeyPart::User)
    }

    /// This rule's limits in their own windows at the rates that `own` gives for its tiers, if it
    /// gives any.
    pub fn limits_with(&self, own: impl Fn(&str) -> Option<Rate>) -> Option<Arc<[Limit]>> {
        let limit = |(tier, limit): (&String, &Limit)| {
            let Some(rate) = own(tier) else { return *limit };
            // The windows differ only if the policy has changed since the rate was set.
            let amount =
                u128::from(rate.amount) * u128::from(limit.window) / u128::from(rate.window);
            let most = MOST_FOR_AN_ACCOUNT.max(limit.amount);
            let amount = (amount.min(most.into()) as u32).max(self.cost);
            let own = limit.at_rate(Rate { amount, window: limit.window });
            Some(Limit {
                capacity: own.capacity.clamp(self.cost, most.max(limit.capacity).max(self.cost)),
                ..own
            })
            .filter(Limit::is_exact)
            .unwrap_or(*limit)
        };
        let has_any = self.tiers.iter().any(|tier| own(tier).is_some());
        has_any.then(|| self.tiers.iter().zip(&self.limits).map(limit).collect())
    }
}

impl RuleSet {
    /// Each tier of the file's rules.
    pub fn tiers(&self) -> impl Iterator<Item = (&Rule, &str, &Limit)> {
        self.own_rules().iter().flat_map(tiers_of)
    }

    /// Refuses a rate that an account cannot be given.
    pub fn check_account_tier(&self, tier: &str, rate: Rate) -> Result<(), InvalidValue> {
        self.check_own_tier(
            self.tiers().filter(|(rule, ..)| rule.is_per_account()),
            "user",
            tier,
            rate,
        )
    }

    /// Refuses a rate that an address cannot be given.
    pub fn check_address_tier(&self, tier: &str, rate: Rate) -> Result<(), InvalidValue> {
        let counts_it = |rule: &&Rule| {
            rule.key.contains(&KeyPart::Ip)
                || rule.key.len() == 1 && rule.can_fall_back_to_address()
        };
        self.check_own_tier(
            self.rules.iter().filter(counts_it).flat_map(tiers_of),
            "address",
            tier,
            rate,
        )
    }

    fn check_own_tier<'a>(
        &self,
        own: impl Iterator<Item = (&'a Rule, &'a str, &'a Limit)>,
        kind: &str,
        tier: &str,
        rate: Rate,
    ) -> Result<(), InvalidValue> {
        let own: Vec<_> = own.collect();
        let mut named = own.iter().filter(|(_, name, _)| *name == tier).peekable();
        if named.peek().is_none() {
            if let Some((rule, ..)) = self.tiers().find(|(_, name, _)| *name == tier) {
                let rule = &rule.name;
                return Err(InvalidValue::new(format!(
                    "`{tier}` is a tier of rule `{rule}`, which does not count by {kind}"
                )));
            }
            let known: Vec<_> = own.iter().map(|(_, name, _)| *name).collect();
            return Err(InvalidValue::new(format!(
                "no rule that counts by {kind} has a tier `{tier}`; {}",
                suggest(tier, &known)
            )));
        }
        named.try_for_each(|(rule, _, limit)| {
            if rate.window != limit.window {
                let (window, now) = (Period(limit.window), limit.rate());
                return Err(InvalidValue::new(format!(
                    "`{tier}` is {now}, and keeps its window: give a rate for {window}"
                )));
            }
            let most = MOST_FOR_AN_ACCOUNT.max(limit.amount);
            if rate.amount > most {
                return Err(InvalidValue::new(format!("`{tier}` can be raised to at most {most}")));
            }
            check_fit(rule, tier, limit.at_rate(rate))
        })
    }

    /// Gives a tier another rate, for everyone. After an error nothing has changed.
    pub(crate) fn set_tier(&mut self, tier: &str, rate: Rate) -> Result<(), InvalidValue> {
        let mut changes = Vec::new();
        for (index, rule) in self.own_rules().iter().enumerate() {
            let Some(position) = rule.tiers.iter().position(|name| name == tier) else { continue };
            let same_window = rule.limits.iter().position(|limit| limit.window == rate.window);
            if let Some(other) = same_window.filter(|other| *other != position) {
                return Err(InvalidValue::new(format!(
                    "`{tier}` cannot have the same window as `{}`",
                    rule.tiers[other]
                )));
            }
            let limit = rule.limits[position].at_rate(rate);
            check_fit(rule, tier, limit)?;
            changes.push((index, position, limit));
        }
        if changes.is_empty() {
            let known: Vec<_> = self.tiers().map(|(_, name, _)| name).collect();
            return Err(InvalidValue::new(format!(
                "there is no tier `{tier}`; {}",
                suggest(tier, &known)
            )));
        }
        for (index, position, limit) in changes {
            self.rules[index].limits[position] = limit;
        }
        Ok(())
    }
}

fn tiers_of(rule: &Rule) -> impl Iterator<Item = (&Rule, &str, &Limit)> {
    rule.tiers.iter().zip(&rule.limits).map(move |(tier, limit)| (rule, &tier[..], limit))
}

fn check_fit(rule: &Rule, tier: &str, limit: Limit) -> Result<(), InvalidValue> {
    if limit.capacity < rule.cost {
        Err(InvalidValue::new(format!(
            "a request costs `{tier}` {}, which {} cannot pay",
            rule.cost,
            limit.rate()
        )))
    } else if !limit.is_exact() {
        Err(InvalidValue::new(format!(
            "{} is too large for `{}`",
            limit.rate(),
            limit.algorithm.as_str()
        )))
    } else {
        Ok(())
    }
}
