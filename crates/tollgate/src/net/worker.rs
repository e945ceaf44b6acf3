//! What the connections of one thread share.

use std::{cell::RefCell, rc::Rc};

use tokio_rustls::TlsAcceptor;

use super::{body_budget::BodyBudget, watchdog::Watchdog};
use crate::{config::ProxySettings, local_engine::LocalEngine, telemetry::WorkerTelemetry};

/// What a reload replaces.
pub struct WorkerConfig {
    pub engine: LocalEngine,
    pub settings: ProxySettings,
    /// For the proxy's listeners.
    pub tls: Option<TlsAcceptor>,
}

pub struct Worker {
    config: RefCell<Rc<WorkerConfig>>,
    pub telemetry: WorkerTelemetry,
    pub watchdog: Watchdog,
    pub(super) body_budget: BodyBudget,
}

impl Worker {
    pub fn new(config: WorkerConfig, telemetry: WorkerTelemetry) -> Self {
        Self {
            config: RefCell::new(config.into()),
            telemetry,
            watchdog: Watchdog::default(),
            body_budget: BodyBudget::default(),
        }
    }

    pub fn config(&self) -> Rc<WorkerConfig> {
        self.config.borrow().clone()
    }

    pub fn set_config(&self, config: WorkerConfig) {
        self.config.replace(config.into());
    }
}

/// Runs HTTP/2 streams on the worker that has their connection.
#[derive(Clone, Copy)]
pub struct SameThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for SameThread {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}
