//! Counters shared through Redis or Valkey.
//!
//! One driver takes every waiting request to the server in one script call. Each answer is copied
//! into the memory store, and that mirror does two jobs: it refuses clients that are known to be
//! over their limit without a trip, and it carries on the counting during an outage.

mod arrears;
mod batch;
mod binding;
mod board;
mod discovery;
mod driver;
mod errands;
mod fallback;
mod feed;
mod health;
mod item;
mod layout;
mod ledger;
mod node;
mod outcome;
mod queue;
mod servers;
mod strikes;
mod sync;
mod target;
mod wire;

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::Relaxed},
};

use arc_swap::ArcSwapOption;
use futures_util::future::Either;
use tokio::sync::{mpsc, oneshot};
use tollgate_core::{
    Policy,
    algorithms::Standing,
    config::RedisUrl,
    rules::{Check, Standings},
    time::Millis,
};

pub(crate) use self::sync::Sync;
use self::{
    batch::{Job, Work},
    binding::Binding,
    driver::Driver,
    health::Health,
    item::Item,
    ledger::Ledger,
    target::Target,
};
use crate::{
    Clock, ConcurrencyPermits, StartError, StoreDriver, StoreStatus, memory::Tables,
    registry::Registry,
};

/// What the driver and the requests share.
struct Common {
    health: Health,
    ledger: Ledger,
    /// The policy in force.
    binding: ArcSwapOption<Binding>,
    /// Names this instance's leases. A restart makes a new one, and the old leases lapse.
    instance: u64,
    /// How far the store's clock was ahead of this instance's at the last reply. `None` on a
    /// virtual clock, which the store counts by too.
    lead: Option<AtomicI64>,
}

impl Common {
    fn binding(&self) -> Arc<Binding> {
        self.binding.load_full().expect("bound before the driver runs")
    }

    fn store_lead(&self) -> Option<i64> {
        self.lead.as_ref().map(|lead| lead.load(Relaxed))
    }

    fn note_store_time(&self, time: Millis, now: Millis) {
        self.lead.iter().for_each(|lead| lead.store(time as i64 - now as i64, Relaxed));
    }
}

/// The way to the driver, which ends when the last of these is dropped.
#[derive(Clone)]
pub(crate) struct Link {
    jobs: mpsc::UnboundedSender<Work>,
    common: Arc<Common>,
}

/// A link as one policy uses it.
pub(crate) struct SharedStore {
    link: Link,
    binding: Arc<Binding>,
}

type Opened = ((Link, StoreDriver), (Sync, sync::Syncer));

/// Nothing connects until the driver is run and the syncer started.
pub(crate) fn open(
    url: &RedisUrl,
    policy: &Policy,
    clock: &Clock,
    registry: &Registry,
) -> Result<Opened, StartError> {
    let target = Target::new(url, policy);
    Ok((Link::new(target.clone(), clock), Sync::new(target, registry)))
}

impl Link {
    /// The future is the driver, which must be run on a Tokio runtime.
    fn new(target: Target, clock: &Clock) -> (Self, StoreDriver) {
        let (jobs, inbox) = mpsc::unbounded_channel();
        let common = Arc::new(Common {
            health: Health::new(),
            ledger: Ledger::default(),
            binding: ArcSwapOption::empty(),
            instance: getrandom::u64().expect("the system provides random numbers"),
            lead: (!clock.is_virtual()).then(AtomicI64::default),
        });
        let driver = Driver::new(target, common.clone(), inbox, clock.clone());
        (Self { jobs, common }, Box::pin(driver.run()))
    }

    pub fn bind(&self, policy: &Policy, tables: Arc<Tables>) -> SharedStore {
        let binding = Arc::new(Binding::new(policy, tables));
        self.common.binding.store(Some(binding.clone()));
        SharedStore { link: self.clone(), binding }
    }

    pub fn status(&self) -> StoreStatus {
        self.common.health.status(self.common.ledger.len())
    }

    pub async fn first_attempt(&self) {
        self.common.health.first_attempt().await;
    }
}

impl SharedStore {
    /// Waits for the store, so that the client's next request finds the refund on any instance.
    pub async fn refund(&self, charges: Vec<(&Check, &Standing)>, now: Millis) {
        // By the policy in force: an older one's windows would replace those in the store.
        let (mut items, binding) = (Vec::new(), self.link.common.binding());
        for (check, standing) in charges {
            if let Some(check) = binding.restate(&self.binding, check)
                && let Some(at) = binding.refund_locally(&check, standing, now, &self.link.common)
            {
                items.push(Item::refund_of(binding.clone(), check, at));
            }
        }
        let (done, tried) = oneshot::channel();
        if !items.is_empty() && self.link.jobs.send(Work::Refund(items, done)).is_ok() {
            let _ = tried.await;
        }
    }

    /// `checks` is not empty. The places that are granted go into `places`.
    pub fn decide(
        &self,
        checks: &[Check],
        permits: Option<&ConcurrencyPermits>,
        now: Millis,
    ) -> impl Future<Output = Standings> + Send {
        let common = &self.link.common;
        let fall_back = move || self.binding.fall_back(checks, permits, now, common).0;
        if common.health.is_down_for(&self.binding, checks) {
            return Either::Left(std::future::ready(fall_back()));
        }
        if let Some(standings) = self.binding.known_refusal(checks, now) {
            common.health.note_known_refusal();
            return Either::Left(std::future::ready(standings));
        }
        let (answer, answered) = oneshot::channel();
        // If the driver is gone, so is `answer`, and the request falls back.
        let _ = self.link.jobs.send(Work::Decide(Job {
            binding: self.binding.clone(),
            checks: checks.into(),
            queued_at: now,
            permits: permits.map(ConcurrencyPermits::share),
            answer,
        }));
        Either::Right(async move { answered.await.unwrap_or_else(|_| fall_back()) })
    }
}
