//! As much work as one script call may have: turning it into calls, and their outcomes into answers.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use smallvec::SmallVec;
use tokio::sync::oneshot;
use tollgate_core::{
    algorithms::Standing,
    rules::{AllOrNothing, Check, Standings},
    time::Millis,
};

use super::{
    Common,
    arrears::Arrears,
    binding::Binding,
    fallback::Owed,
    item::{Action, Fate, Item},
    outcome::Outcome,
    wire::{Call, CallBuilder},
};
use crate::ConcurrencyPermits;

pub(super) enum Work {
    Decide(Job),
    /// The sender is dropped once the store has been tried.
    Refund(Vec<Item>, oneshot::Sender<()>),
}

/// A request that waits for the store.
pub(super) struct Job {
    pub binding: Arc<Binding>,
    pub checks: SmallVec<Check, 1>,
    pub queued_at: Millis,
    /// Dropped before the answer is sent, so that the request alone holds them from then on.
    pub permits: Option<ConcurrencyPermits>,
    pub answer: oneshot::Sender<Standings>,
}

impl Job {
    pub fn fall_back(self, now: Millis, common: &Common) -> Owed {
        let (standings, owed) =
            self.binding.fall_back(&self.checks, self.permits.as_ref(), now, common);
        drop(self.permits);
        let _ = self.answer.send(standings);
        owed
    }

    /// Refuses the request if the trips ahead of it have shown its client to be over the limit.
    pub fn unless_known_refusal(self, now: Millis, common: &Common) -> Option<Self> {
        let Some(standings) = self.binding.known_refusal(&self.checks, now) else {
            return Some(self);
        };
        common.health.note_known_refusal();
        drop(self.permits);
        let _ = self.answer.send(standings);
        None
    }

    /// Passes on the decision, with the places that the store granted.
    pub fn answer(self, standings: Standings, admission: AllOrNothing) {
        if let Some(permits) = self.permits {
            let Binding { rules, mirror, .. } = &*self.binding;
            let is_granted = |(check, standing): &(&Check, &Standing)| {
                let is_stored = !standing.local && !standing.uncounted;
                check.is_permit && is_stored && admission.charges(rules[check.rule].mode)
            };
            for (check, _) in self.checks.iter().zip(&standings).filter(is_granted) {
                mirror.permits.lock().take(mirror.holder(check), &permits, true);
            }
        }
        let _ = self.answer.send(standings);
    }
}

/// Refunds, then debts, then places held, then the checks of each job in order.
pub(super) struct Batch {
    items: Vec<Item>,
    jobs: Vec<Job>,
    /// The items of each call.
    groups: Vec<Vec<usize>>,
    virtual_time: Option<Millis>,
}

impl Batch {
    /// Up to `riders` debts, and as many changed places, go along with those that the jobs need.
    pub fn new(
        mut items: Vec<Item>,
        jobs: Vec<Job>,
        riders: usize,
        common: &Common,
        virtual_time: Option<Millis>,
    ) -> Self {
        // Any reply overwrites the mirror, from which the counter's debt is worked out.
        let refunded = items.iter().map(|item| (&item.binding, &item.check));
        let asked =
            jobs.iter().flat_map(|job| job.checks.iter().map(|check| (&job.binding, check)));
        let needed = refunded.chain(asked).flat_map(|(binding, check)| {
            check.markers().iter().chain([check]).map(|check| binding.account(check))
        });
        for ((name, key), debt) in common.ledger.take(needed, riders) {
            let binding = common.binding();
            if let Some(rule) = binding.position(&name) {
                let own_limits =
                    debt.own_limits.clone().filter(|own| binding.rules[rule].has_shape_of(own));
                items.push(Item {
                    binding,
                    check: Check { own_limits, ..Check::new(rule, key, 0) },
                    action: Action::Merge(debt),
                });
            }
        }
        add_holds(&mut items, &jobs, riders, common);
        items.reserve(jobs.len());
        for job in &jobs {
            items.extend(job.checks.iter().zip(1..).map(|(check, count)| Item {
                binding: job.binding.clone(),
                check: check.clone(),
                action: Action::Decide { has_more: count < job.checks.len() },
            }));
        }
        Self { items, jobs, groups: Vec::new(), virtual_time }
    }

    /// One call for everything, or on Cluster one for each counter with its markers.
    pub fn calls(&mut self, is_cluster: bool, now: Millis) -> Vec<Call> {
        if is_cluster {
            let mut by_key: HashMap<_, Vec<usize>> = HashMap::new();
            for (index, item) in self.items.iter().enumerate() {
                by_key
                    .entry((item.rule().prefix_of(&item.check), &item.check.key))
                    .or_default()
                    .push(index);
            }
            self.groups = by_key.into_values().collect();
        } else if !self.items.is_empty() {
            self.groups = vec![(0..self.items.len()).collect()];
        }
        let call = |group: &Vec<usize>| {
            let mut call = CallBuilder::with_capacity(group.len());
            group.iter().for_each(|index| self.items[*index].write(&mut call, is_cluster, now));
            call.finish()
        };
        self.groups.iter().map(call).collect()
    }

    /// Answers the requests and squares the ledger. What is left to do goes into `arrears`.
    pub fn settle(
        mut self,
        mut outcomes: Vec<Outcome>,
        now: Millis,
        arrears: &mut Arrears,
        common: &Common,
    ) {
        if let Some(reply) = outcomes.iter().find_map(Outcome::reply) {
            common.note_store_time(reply.time, now);
        }
        let fates = self.fates(&mut outcomes);
        let mut is_kept = vec![true; self.items.len()];
        let mut start =
            self.items.len() - self.jobs.iter().map(|job| job.checks.len()).sum::<usize>();
        self.items.iter().zip(&fates).for_each(|(item, fate)| item.remember(fate, now));
        // Before any answer, so that whoever has one finds it counted.
        let mut own = fates[start..].iter().map(|fate| matches!(fate, Fate::Ran(_)));
        let is_decided =
            |job: &&Job| own.by_ref().take(job.checks.len()).filter(|ran| !ran).count() == 0;
        common.health.note_decided(self.jobs.iter().filter(is_decided).count());
        for job in std::mem::take(&mut self.jobs) {
            let own = start..start + job.checks.len();
            start = own.end;
            if let Some((standings, admission)) =
                judge(&self.items[own.clone()], &fates[own.clone()])
            {
                own.for_each(|index| {
                    is_kept[index] = admission.charges(self.items[index].rule().mode)
                });
                job.answer(standings, admission);
            } else {
                let (items, fates) = (&mut self.items[own.clone()], &fates[own.clone()]);
                let admission = job.fall_back_in_part(items, fates, now, common);
                own.for_each(|index| {
                    is_kept[index] = admission.charges(self.items[index].rule().mode)
                });
            }
        }
        let mut items: Vec<_> = self.items.into_iter().map(Some).collect();
        for (group, outcome) in self.groups.iter().zip(outcomes) {
            let own = group.iter().filter_map(|index| items[*index].take());
            match outcome {
                Outcome::Overdue(late) => arrears.expect(late, own.collect(), self.virtual_time),
                Outcome::Skipped(_) => own.for_each(|item| arrears.park(item, common)),
                _ => arrears.refunds.extend(own.zip(group).filter_map(|(item, index)| {
                    item.square(&fates[*index], is_kept[*index], true, common)
                })),
            }
        }
    }

    fn fates(&self, outcomes: &mut [Outcome]) -> Vec<Fate> {
        let mut fates: Vec<_> = self.items.iter().map(|_| Fate::Unknown).collect();
        for (group, outcome) in self.groups.iter().zip(outcomes) {
            for &index in group {
                fates[index] = self.items[index].fate(outcome, self.virtual_time);
            }
        }
        fates
    }
}

/// Restates the places that `jobs` ask for, and some of those that have changed.
fn add_holds(items: &mut Vec<Item>, jobs: &[Job], riders: usize, common: &Common) {
    let current = common.binding();
    let mut occupancy = current.mirror.permits.lock();
    let stale = occupancy.take_stale(riders).into_iter();
    let stale = stale.filter_map(|holder| Some((&current, current.place(holder)?)));
    let asked = jobs.iter().filter(|job| job.permits.is_some()).flat_map(|job| {
        job.checks.iter().filter(|check| check.is_permit).map(|check| (&job.binding, check.clone()))
    });
    let mut stated = HashSet::new();
    for (binding, check) in asked.chain(stale) {
        let holder = binding.account(&check);
        let action = Action::Hold { held: occupancy.report(&holder), instance: common.instance };
        if stated.insert(holder) {
            items.push(Item { binding: binding.clone(), check, action });
        }
    }
}

/// The standings of a request, if the store saw all its checks.
fn judge(items: &[Item], fates: &[Fate]) -> Option<(Standings, AllOrNothing)> {
    let (mut standings, mut admission) = (Standings::new(), AllOrNothing::default());
    for (item, fate) in items.iter().zip(fates) {
        let Fate::Ran(ran) = fate else { return None };
        let standing = item.standing(ran);
        admission.note(item.rule().mode, &standing);
        standings.push(standing);
    }
    Some((standings, admission))
}
