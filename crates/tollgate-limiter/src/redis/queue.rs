//! The work that waits for the store, and how much of it goes in the next trip.

use std::collections::HashSet;

use tokio::sync::{mpsc::UnboundedReceiver, oneshot};
use tollgate_core::{rules::Check, time::Millis};

use super::{
    Common,
    batch::{Job, Work},
    item::Item,
    ledger::Account,
    target::several,
};

/// Keeps one script call to a few milliseconds of the server's time.
const MOST_CHECKS: usize = 512;
/// A backlog goes as several batches at once, so that a distant store's latency is paid once.
const MOST_BATCHES: usize = 16;

pub(super) struct Queue {
    inbox: UnboundedReceiver<Work>,
    /// Out of the inbox, and first in line.
    next: Option<Work>,
    /// The last trip had a full batch.
    has_backlog: bool,
}

/// What one batch is made from.
#[derive(Default)]
pub(super) struct Load {
    pub refunds: Vec<Item>,
    pub jobs: Vec<Job>,
    /// Dropped once the store has been tried.
    pub awaiting_refunds: Vec<oneshot::Sender<()>>,
    checks: usize,
}

impl Queue {
    pub fn new(inbox: UnboundedReceiver<Work>) -> Self {
        Self { inbox, next: None, has_backlog: false }
    }

    pub fn len(&self) -> usize {
        self.inbox.len() + usize::from(self.next.is_some())
    }

    /// Waits until there is work. `None` once the limiter is gone.
    pub async fn ready(&mut self) -> Option<()> {
        self.next = Some(self.pop().await?);
        Some(())
    }

    /// `None` once the limiter is gone.
    pub async fn pop(&mut self) -> Option<Work> {
        match self.next.take() {
            None => self.inbox.recv().await,
            next => next,
        }
    }

    /// The loads of a trip, at least one: `refunds`, and then the queue in order.
    pub fn take(&mut self, refunds: &mut Vec<Item>, now: Millis, common: &Common) -> Vec<Load> {
        let (mut loads, mut permits) = (Vec::new(), HashSet::new());
        loop {
            let load = self.fill(refunds, &permits, now, common);
            let is_last = load.checks < MOST_CHECKS || loads.len() + 1 == MOST_BATCHES;
            if !is_last {
                permits.extend(load.jobs.iter().flat_map(places_of));
            }
            if load.checks > 0 || loads.is_empty() {
                loads.push(load);
            }
            if is_last {
                self.has_backlog = loads[0].checks >= MOST_CHECKS;
                return loads;
            }
        }
    }

    /// Stops at a request for one of the `places` that an earlier batch of the trip asks for: a
    /// batch states how many this instance holds, which is not known until that one is answered.
    fn fill(
        &mut self,
        refunds: &mut Vec<Item>,
        permits: &HashSet<Account>,
        now: Millis,
        common: &Common,
    ) -> Load {
        let jobs = Vec::with_capacity(1 + self.inbox.len().min(MOST_CHECKS));
        let mut load = Load { jobs, ..Load::default() };
        while load.checks < MOST_CHECKS
            && let Some(refund) = refunds.pop()
        {
            load.checks += keys_of(&refund.check);
            load.refunds.push(refund);
        }
        while load.checks < MOST_CHECKS
            && let Some(work) = self.next.take().or_else(|| self.inbox.try_recv().ok())
        {
            match work {
                Work::Decide(job) => {
                    let job =
                        if self.has_backlog { unless_spared(job, now, common) } else { Some(job) };
                    let Some(job) = job else { continue };
                    if !permits.is_empty() && places_of(&job).any(|place| permits.contains(&place))
                    {
                        self.next = Some(Work::Decide(job));
                        break;
                    }
                    load.checks += job.checks.iter().map(keys_of).sum::<usize>();
                    load.jobs.push(job);
                }
                Work::Refund(items, done) => {
                    load.checks += items.iter().map(|item| keys_of(&item.check)).sum::<usize>();
                    load.refunds.extend(items);
                    load.awaiting_refunds.push(done);
                }
            }
        }
        load
    }
}

/// Answers a request of a backlog without a trip, if its client has meanwhile reached the limit or
/// if it has waited too long already.
fn unless_spared(job: Job, now: Millis, common: &Common) -> Option<Job> {
    let job = job.unless_known_refusal(now, common)?;
    if u128::from(now.saturating_sub(job.queued_at)) <= several(job.binding.timeout).as_millis() {
        return Some(job);
    }
    job.shed(common);
    None
}

fn keys_of(check: &Check) -> usize {
    1 + check.markers().len()
}

fn places_of(job: &Job) -> impl Iterator<Item = Account> {
    job.checks.iter().filter(|check| check.is_permit).map(|check| job.binding.account(check))
}
