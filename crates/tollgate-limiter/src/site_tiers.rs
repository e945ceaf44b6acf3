//! Tiers that the origin has changed for everyone, as WordPress does with a filter.

use std::{collections::BTreeMap, sync::Arc};

use tokio::sync::watch;
use tollgate_core::{Policy, algorithms::Rate};

use crate::{Action, Attribution, ChangeError, Limiter, registry::Registry};

impl Limiter {
    /// The policy as its file has it.
    pub fn written_policy(&self) -> Arc<Policy> {
        self.0.written.lock().clone()
    }

    /// The rates that stand in for the file's, by tier.
    pub fn site_tiers(&self) -> BTreeMap<String, Rate> {
        self.0.registry.site_tiers()
    }

    /// Replaces them all, on every instance, and applies them to the counts so far. It waits for the disk.
    pub fn set_site_tiers(
        &self,
        mut tiers: BTreeMap<String, Rate>,
        who: Attribution,
    ) -> Result<(), ChangeError> {
        who.check()?;
        let written = self.written_policy();
        tiers.retain(|tier, rate| {
            let mut named = written.tiers().filter(|(_, name, _)| name == tier).peekable();
            named.peek().is_none() || named.any(|(.., limit)| limit.rate() != *rate)
        });
        let mut trial = Policy::clone(&written);
        tiers
            .iter()
            .try_for_each(|(tier, rate)| trial.set_tier(tier, *rate))
            .map_err(ChangeError::Invalid)?;
        if tiers != self.site_tiers() {
            let (registry, now) = (&self.0.registry, self.unix_now());
            let at = registry.site_tiers.lock().as_ref().map_or(now, |last| now.max(last.at + 1));
            registry.commit(vec![who.event(at, Action::Tiers { tiers })], now)?;
            self.rebuild(None);
        }
        Ok(())
    }

    /// Signals when another [`Engine`](crate::Engine) is in force.
    pub fn engine_changes(&self) -> watch::Receiver<()> {
        self.0.engine_changes.subscribe()
    }
}

pub(crate) fn applied(written: &Policy, registry: &Registry) -> Policy {
    let mut policy = written.clone();
    for (tier, rate) in registry.site_tiers() {
        if let Err(why) = policy.set_tier(&tier, rate) {
            tracing::warn!("the origin's change to a tier no longer fits the policy: {why}");
        }
    }
    policy
}
