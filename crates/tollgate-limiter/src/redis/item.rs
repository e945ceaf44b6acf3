//! One thing to do to one counter in the store, and what came of it.

use std::sync::Arc;

use tollgate_core::{
    algorithms::{Counter, Limit, Standing},
    rules::Check,
    time::Millis,
};

use super::{
    Common,
    binding::{Binding, SharedRule},
    ledger::Debt,
    outcome::Outcome,
    wire::{CallBuilder, Counters, Recollection, Reply},
};

pub(super) struct Item {
    pub binding: Arc<Binding>,
    pub check: Check,
    pub action: Action,
}

pub(super) enum Action {
    Decide {
        has_more: bool,
    },
    /// A `Decide` whose request has been answered without the store.
    GivenUp {
        owed: Option<u32>,
    },
    Merge(Debt),
    Refund {
        charged_at: Millis,
    },
    /// Says how many places this instance holds, and renews their lease.
    Hold {
        held: u32,
        instance: u64,
    },
}

pub(super) enum Fate {
    Ran(Ran),
    NotRun,
    Unknown,
}

pub(super) struct Ran {
    is_charged: bool,
    counters: Counters,
    /// The reads of each of the check's values.
    markers: Vec<Counter>,
    at: Millis,
}

impl Item {
    pub fn rule(&self) -> &SharedRule {
        &self.binding.rules[self.check.rule]
    }

    pub fn refund_of(binding: Arc<Binding>, check: Check, charged_at: Millis) -> Self {
        Self { binding, check, action: Action::Refund { charged_at } }
    }

    fn refund(self, charged_at: Millis) -> Self {
        Self { action: Action::Refund { charged_at }, ..self }
    }

    pub fn write<'a>(&'a self, call: &mut CallBuilder<'a>, is_cluster: bool, now: Millis) {
        let (rules, rule, check) = (&self.binding.rules, self.rule(), &self.check);
        match self.action {
            Action::Decide { has_more } => call.decide(rules, check, has_more && !is_cluster),
            Action::GivenUp { .. } => unreachable!("never sent again"),
            Action::Refund { charged_at } => call.refund(rules, check, charged_at),
            Action::Hold { held, instance } => call.hold(rule, check, held, instance),
            Action::Merge(ref debt) => {
                let recollect = |(limit, counter): (&Limit, Counter)| {
                    let current = limit.spent(Counter { previous: 0, ..counter }, now);
                    let (known, owed) = debt.within(current);
                    let both = debt.within(current + u64::from(counter.previous));
                    Recollection {
                        age: now.saturating_sub(counter.at),
                        known: [known, both.0.saturating_sub(known)],
                        owed: [owed, both.1.saturating_sub(owed)],
                    }
                };
                let tiers: Vec<_> = check
                    .limits(&rule.limits)
                    .iter()
                    .zip(self.binding.mirror.recall(&self.check, now))
                    .map(recollect)
                    .collect();
                call.merge(rule, check, &tiers);
            }
        }
    }

    /// What became of this item, which is the next of its call.
    pub fn fate(&self, outcome: &mut Outcome, virtual_time: Option<Millis>) -> Fate {
        match outcome {
            Outcome::Ran(reply) => {
                let at = virtual_time.unwrap_or(reply.time);
                self.read(reply, at).map_or(Fate::Unknown, Fate::Ran)
            }
            Outcome::NotRun(_) | Outcome::Skipped(_) => Fate::NotRun,
            Outcome::Unknown(_) | Outcome::Overdue(_) => Fate::Unknown,
        }
    }

    /// This item's part of a reply that was counted `at` that time.
    fn read(&self, reply: &mut Reply, at: Millis) -> Option<Ran> {
        let (mut is_read, mut markers) = (false, Vec::new());
        for marker in self.check.markers() {
            let (is_charged, reads) = reply.next_item(&self.binding.rules[marker.rule].limits)?;
            is_read = is_charged;
            markers.push(reads[0]);
        }
        let (is_charged, counters) = reply.next_item(self.check.limits(&self.rule().limits))?;
        Some(Ran { is_charged: is_charged || is_read, counters, markers, at })
    }

    /// Copies what the store holds into the mirror, moved onto this instance's clock.
    pub fn remember(&self, fate: &Fate, now: Millis) {
        let (Fate::Ran(ran), false) = (fate, self.check.is_permit) else { return };
        let moved = |counter: &Counter| Counter {
            at: (counter.at + now).saturating_sub(ran.at),
            ..*counter
        };
        let mirror = &self.binding.mirror;
        mirror.remember(&self.check, ran.counters.iter().map(moved), now);
        for (marker, reads) in self.check.markers().iter().zip(&ran.markers) {
            // A flood of refused values takes no room.
            if reads.is_empty() {
                mirror.forget(marker, now);
            } else {
                mirror.remember(marker, [moved(reads)].into_iter(), now);
            }
        }
    }

    pub fn standing(&self, Ran { is_charged, counters, markers, at }: &Ran) -> Standing {
        let is_new = |reads: &&Counter| reads.used == u64::from(*is_charged);
        let new_values = markers.iter().filter(is_new).count() as u16;
        let cost = self.check.cost_with(new_values);
        let spent = if *is_charged { cost } else { 0 };
        let limits = self.check.limits(&self.rule().limits).iter();
        let before =
            limits.zip(counters).map(|(limit, after)| (*limit, limit.before(*after, spent)));
        Standing { new_values, ..Standing::assess(before, cost, *at) }
    }

    /// Makes the store's count match what the client was told, and returns a refund if that takes one.
    pub fn square(
        self,
        fate: &Fate,
        is_kept: bool,
        is_fresh: bool,
        common: &Common,
    ) -> Option<Self> {
        let account = || self.binding.account(&self.check);
        if self.check.is_permit {
            let is_right = match (&self.action, fate) {
                (Action::Decide { .. }, Fate::Ran(ran)) => is_kept == ran.is_charged,
                (Action::Hold { .. }, Fate::Ran(_)) => true,
                _ => false,
            };
            if !is_right {
                self.binding.mirror.permits.lock().mark_stale(account());
            }
            return None;
        }
        match (&self.action, fate) {
            // On Cluster, another key of the same request refused it.
            (Action::Decide { .. }, Fate::Ran(Ran { is_charged: true, at, .. })) if !is_kept => {
                return Some(self.refund(*at));
            }
            (Action::GivenUp { owed: None }, Fate::Ran(Ran { is_charged: true, at, .. })) => {
                return Some(self.refund(*at));
            }
            (
                Action::GivenUp { owed: Some(cost) },
                Fate::Ran(Ran { is_charged: true, .. }) | Fate::Unknown,
            ) => common.ledger.write_off(&account(), (*cost).into()),
            (Action::Merge(debt), Fate::NotRun) => {
                common.ledger.add(account(), debt.clone(), usize::MAX)
            }
            // Without a fresh reply, the mirror still holds the weighted count of the outage.
            (Action::Merge(debt), _) if !is_fresh || matches!(fate, Fate::Unknown) => {
                common.ledger.add(account(), Debt { owed: 0, ..debt.clone() }, usize::MAX)
            }
            (Action::Refund { .. }, Fate::NotRun) => return Some(self),
            _ => {}
        }
        None
    }
}
