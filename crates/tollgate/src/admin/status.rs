//! What the admin endpoints report on.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tollgate_core::time::Millis;
use tollgate_limiter::{CaseStatus, Limiter};

use super::{pollers::Pollers, trends::Trends};
use crate::{
    integrations::firewall::Layers,
    proxy::Proxy,
    telemetry::{Counts, Traffic},
};

pub struct Status {
    pub(super) limiter: Limiter,
    pub(super) counts: Arc<Counts>,
    pub(super) traffic: Arc<Traffic>,
    pub(super) layers: Arc<Layers>,
    pub(super) trends: Mutex<Trends>,
    pub(super) pollers: Mutex<Pollers>,
    pub(super) is_draining: AtomicBool,
    /// A Unix time.
    pub(super) started: Millis,
    pub(super) policy_file: String,
    pub(super) loading: Mutex<Loading>,
}

/// How the policy came to be in force. Times are Unix times.
#[derive(Clone, Default)]
pub(super) struct Loading {
    pub loaded_at: Millis,
    pub last_reload: Option<Millis>,
    /// Why the last reload failed.
    pub error: Option<String>,
    pub reloads: u64,
    pub failed_reloads: u64,
}

impl Status {
    pub fn new(limiter: Limiter, proxy: &Proxy, layers: Arc<Layers>, policy_file: String) -> Self {
        let started = limiter.clock().unix_now();
        Self {
            limiter,
            counts: proxy.counts(),
            traffic: proxy.traffic(),
            layers,
            trends: Mutex::default(),
            pollers: Mutex::default(),
            is_draining: false.into(),
            started,
            policy_file,
            loading: Loading { loaded_at: started, ..Loading::default() }.into(),
        }
    }

    /// Turns `/readyz` to 503, and says how long those who poll it need to notice.
    pub fn begin_draining(&self) -> Millis {
        self.is_draining.store(true, Relaxed);
        self.pollers.lock().notice(self.limiter.clock().now())
    }

    pub fn note_reload(&self, error: Option<String>) {
        let (mut loading, now) = (self.loading.lock(), self.now());
        match error {
            Some(_) => loading.failed_reloads += 1,
            None => (loading.reloads, loading.loaded_at) = (loading.reloads + 1, now),
        }
        (loading.last_reload, loading.error) = (Some(now), error);
    }

    /// A Unix time.
    pub(super) fn now(&self) -> Millis {
        self.limiter.clock().unix_now()
    }

    pub(super) fn open_cases(&self) -> usize {
        let accounts = self.limiter.accounts(None, usize::MAX, |account| !account.cases.is_empty());
        let cases = accounts.iter().flat_map(|account| &account.cases);
        cases.filter(|case| case.status == CaseStatus::Open).count()
    }
}
