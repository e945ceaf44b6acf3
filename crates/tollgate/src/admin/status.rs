//! What the admin endpoints report on.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tollgate_core::time::Millis;
use tollgate_limiter::{CaseStatus, Limiter};

use super::{
    pollers::Pollers,
    trends::{STEP, Trends},
};
use crate::{
    config::CurrentConfig,
    integrations::firewall::Firewalls,
    telemetry::{Counts, Traffic},
};

pub struct Status {
    pub(super) limiter: Limiter,
    pub(super) config: CurrentConfig,
    pub(super) counts: Arc<Counts>,
    pub(super) traffic: Arc<Traffic>,
    pub(super) firewalls: Arc<Firewalls>,
    pub(super) trends: Mutex<Trends>,
    pub(super) pollers: Mutex<Pollers>,
    pub(super) is_draining: AtomicBool,
    /// A Unix time.
    pub(super) started: Millis,
    pub(super) policy_file: String,
    pub(super) reloads: Mutex<ReloadHistory>,
}

/// How the policy came to be in force. Times are Unix times.
#[derive(Clone, Default)]
pub(super) struct ReloadHistory {
    pub loaded_at: Millis,
    pub last_reload: Option<Millis>,
    /// Why the last reload failed.
    pub error: Option<String>,
    pub succeeded: u64,
    pub failed: u64,
}

impl Status {
    pub fn new(
        limiter: Limiter,
        config: CurrentConfig,
        counts: Arc<Counts>,
        traffic: Arc<Traffic>,
        firewalls: Arc<Firewalls>,
        policy_file: String,
    ) -> Self {
        let started = limiter.clock().unix_now();
        Self {
            limiter,
            config,
            counts,
            traffic,
            firewalls,
            trends: Mutex::default(),
            pollers: Mutex::default(),
            is_draining: false.into(),
            started,
            policy_file,
            reloads: ReloadHistory { loaded_at: started, ..ReloadHistory::default() }.into(),
        }
    }

    /// Turns `/readyz` to 503, and says how long those who poll it need to notice.
    pub fn begin_draining(&self) -> Millis {
        self.is_draining.store(true, Relaxed);
        self.pollers.lock().notice(self.limiter.clock().now())
    }

    pub fn note_reload(&self, error: Option<String>) {
        let (mut reloads, now) = (self.reloads.lock(), self.now());
        match error {
            Some(_) => reloads.failed += 1,
            None => (reloads.succeeded, reloads.loaded_at) = (reloads.succeeded + 1, now),
        }
        (reloads.last_reload, reloads.error) = (Some(now), error);
    }

    /// A Unix time.
    pub(super) fn now(&self) -> Millis {
        self.limiter.clock().unix_now()
    }

    /// The trends, with all that the workers have handed over.
    pub(super) fn current_trends(&self) -> MutexGuard<'_, Trends> {
        let mut trends = self.trends.lock();
        trends.add_samples(self.traffic.take_samples(), self.now());
        trends
    }

    pub(super) async fn record_trends(self: Arc<Self>) {
        // After a stall it ticks until it has caught up, so a step's position gives its time.
        let mut ticks = tokio::time::interval(Duration::from_millis(STEP));
        loop {
            ticks.tick().await;
            self.current_trends().end_step(&self.limiter, &self.counts, self.now());
        }
    }

    pub(super) fn open_cases(&self) -> usize {
        let accounts =
            self.limiter.accounts().list(None, usize::MAX, |account| !account.cases.is_empty());
        let cases = accounts.iter().flat_map(|account| &account.cases);
        cases.filter(|case| case.status == CaseStatus::Open).count()
    }
}
