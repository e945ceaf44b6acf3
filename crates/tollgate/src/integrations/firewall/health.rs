//! How one firewall is doing, for logs, metrics and `/readyz`.

use parking_lot::Mutex;

#[derive(Clone)]
pub struct FirewallReport {
    pub name: &'static str,
    /// Why the firewall is behind, until it has caught up.
    pub problem: Option<String>,
    pub failures: u64,
}

pub struct FirewallHealth {
    name: &'static str,
    /// `None` while the policy leaves the firewall out.
    report: Mutex<Option<FirewallReport>>,
}

impl FirewallHealth {
    pub(super) fn new(name: &'static str) -> Self {
        Self { name, report: Mutex::new(None) }
    }

    pub(super) fn report(&self) -> Option<FirewallReport> {
        self.report.lock().clone()
    }

    pub(super) fn note_unused(&self) {
        self.report.lock().take();
    }

    /// Logs each new problem, and the recovery, once.
    pub(super) fn note(&self, result: &anyhow::Result<()>) {
        let problem = result.as_ref().err().map(|why| format!("{why:#}"));
        let mut report = self.report.lock();
        let report =
            report.get_or_insert(FirewallReport { name: self.name, problem: None, failures: 0 });
        match &problem {
            _ if problem == report.problem => {}
            Some(why) => {
                tracing::error!(layer = self.name, "a ban layer is failing, and is retried: {why}")
            }
            None => tracing::info!(layer = self.name, "a ban layer works again"),
        }
        report.failures += u64::from(problem.is_some());
        report.problem = problem;
    }
}
