//! Work that waits for the driver, and the ways in which a request is answered.

use std::sync::Arc;

use smallvec::SmallVec;
use tokio::sync::oneshot;
use tollgate_core::{
    algorithms::Standing,
    rules::{AllOrNothing, Check, OnFailure, Standings},
    time::Millis,
};

use super::item::{Item, ItemResult, Operation};
use crate::store::{
    interface::{counters::CounterValues, permits::ConcurrencyPermits},
    redis::fallback::{binding::PolicyBinding, state::InstanceState},
};

pub(super) enum Work {
    Decide(Job),
    /// Refunds or reads, when they were queued, and where their counters go once the store has been tried.
    Items(Vec<Item>, Millis, ValuesSender),
}

pub(super) type ValuesSender = oneshot::Sender<Vec<Option<CounterValues>>>;

/// A request that waits for the store.
pub(super) struct Job {
    pub binding: Arc<PolicyBinding>,
    pub checks: SmallVec<Check, 1>,
    pub queued_at: Millis,
    /// Dropped before the answer is sent, so that the request alone holds them from then on.
    pub permits: Option<ConcurrencyPermits>,
    pub answer: oneshot::Sender<Standings>,
}

impl Job {
    pub fn fall_back(self, now: Millis, state: &InstanceState) {
        let (standings, _) =
            self.binding.fall_back(&self.checks, self.permits.as_ref(), now, state);
        self.send(standings);
    }

    /// Refuses the request if the round trips ahead of it have shown its client to be over the limit.
    pub fn unless_known_refusal(self, now: Millis, state: &InstanceState) -> Option<Self> {
        let Some(standings) = self.binding.known_refusal(&self.checks, now) else {
            return Some(self);
        };
        state.health.note_known_refusal();
        self.send(standings);
        None
    }

    fn send(self, standings: Standings) {
        drop(self.permits);
        let _ = self.answer.send(standings);
    }

    /// Passes on the decision, with the permits that the store granted.
    pub fn answer(self, standings: Standings, admission: AllOrNothing) {
        if let Some(permits) = self.permits {
            let PolicyBinding { rules, mirror, .. } = &*self.binding;
            let is_granted = |(check, standing): &(&Check, &Standing)| {
                let is_stored = !standing.local && !standing.uncounted;
                check.is_permit && is_stored && admission.charges(rules[check.rule].mode)
            };
            for (check, _) in self.checks.iter().zip(&standings).filter(is_granted) {
                mirror.permits.lock().take(mirror.counter_id(check), &permits, true);
            }
        }
        let _ = self.answer.send(standings);
    }

    /// Answers a request that the store has no time for. Counting it here would let a flood
    /// switch off the shared count, so only `on_failure = "allow"` lets it pass.
    #[cold]
    pub fn shed(self, state: &InstanceState) {
        state.health.note_fallback();
        let rules = self.checks.iter().map(|check| &self.binding.rules[check.rule]);
        let standings = rules.map(|rule| rule.without_count(rule.on_failure != OnFailure::Allow));
        let standings = standings.collect();
        self.send(standings);
    }

    /// Answers a request of which the store has not decided every check. Those that it has
    /// decided stand, `on_failure` decides the others, and the request is charged to all or none.
    #[cold]
    pub fn fall_back_in_part(
        self,
        items: &mut [Item],
        results: &[ItemResult],
        now: Millis,
        state: &InstanceState,
    ) -> AllOrNothing {
        let (binding, permits) = (&self.binding, self.permits.as_ref());
        let mut standings: Standings = items.iter().map(|_| Standing::UNCOUNTED).collect();
        let (mut admission, mut missed) = (AllOrNothing::default(), Vec::new());
        for (index, (item, result)) in items.iter().zip(results).enumerate() {
            if let ItemResult::Ran(ran) = result {
                standings[index] = item.standing(ran);
                admission.note(item.rule().mode, &standings[index]);
            } else {
                missed.push(index);
            }
        }
        let checks: Vec<_> = missed.iter().map(|index| self.checks[*index].clone()).collect();
        let (local, owed) = binding.fall_back(&checks, permits, now, state);
        for (index, standing) in missed.iter().zip(local) {
            standings[*index] = standing;
            admission.note(items[*index].rule().mode, &standing);
        }
        for (index, mut owed) in missed.into_iter().zip(owed) {
            let item = &mut items[index];
            if !admission.charges(item.rule().mode) {
                if item.check.is_permit {
                    permits.inspect(|permits| {
                        permits.give_up(&binding.mirror.counter_id(&item.check))
                    });
                } else if owed.take().is_some() {
                    binding.refund_locally(&self.checks[index], &standings[index], now, state);
                }
            }
            item.operation = Operation::GivenUp { owed };
        }
        self.answer(standings, admission);
        admission
    }
}
