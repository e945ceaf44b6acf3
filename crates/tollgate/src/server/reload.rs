//! Putting a changed policy in force, on SIGHUP or when its file changes, and renewed certificates too.

use std::sync::Arc;

use tokio::{signal::unix::Signal, sync::watch, time::sleep};
use tollgate_core::PolicyError;
use tollgate_limiter::{Edits, Limiter};
use tracing::{error, info, warn};

use super::{ListenerSettings, Source, Transport, Workers};
use crate::{
    admin::Status,
    config::{Config, ServerConfig},
    integrations::firewall::RefusalLog,
};

pub struct Reloader<'a> {
    pub source: &'a Source,
    pub listener_settings: ListenerSettings,
    pub config: &'a watch::Sender<Arc<ServerConfig>>,
    pub limiter: &'a Limiter,
    pub workers: &'a Workers,
    pub transport: Transport,
    pub refusal_log: &'a RefusalLog,
    pub status: &'a Status,
}

impl Reloader<'_> {
    /// `running` is the text of the policy in force.
    pub async fn run(mut self, running: String, mut hang_up: Signal) {
        let (mut edits, file) = (Edits::of(running), &self.source.file);
        // The origin can change the tiers, which makes a new engine too.
        let mut engine_changes = self.limiter.engine_changes();
        engine_changes.mark_changed();
        loop {
            let is_asked = tokio::select! {
                _ = hang_up.recv() => true,
                () = sleep(Edits::POLL) => false,
                _ = engine_changes.changed() => {
                    self.workers.update(self.limiter.engine(), self.transport.clone());
                    continue;
                }
            };
            if edits.poll(file, self.source.text()) || is_asked {
                let failure = edits.apply(file, |text| self.reload(text)).err().map(|why| {
                    why.downcast_ref::<PolicyError>()
                        .map_or_else(|| format!("{why:#}"), PolicyError::to_string)
                });
                self.status.note_reload(failure.clone());
                if let Some(why) = failure {
                    error!("reload failed, and the old policy stays in force: {why}");
                }
            }
            if self.transport.files.poll() {
                self.reload_certificates();
            }
        }
    }

    /// It goes by the settings in force, so a mistake in the policy file holds up no renewal.
    fn reload_certificates(&mut self) {
        match Transport::new(&self.config.borrow(), &self.source.file) {
            Ok(transport) => {
                self.workers.update(self.limiter.engine(), transport.clone());
                self.transport = transport;
                info!("certificates reloaded");
            }
            Err(why) => error!("the old certificates stay in use: {why:#}"),
        }
    }

    fn reload(&mut self, text: &str) -> anyhow::Result<()> {
        let (Config { policy, server }, transport, log_file) = self.source.prepare(text)?;
        self.listener_settings.check_still_served(&server)?;
        let of_store = self.limiter.needing_restart(&policy);
        for setting in self.listener_settings.needing_restart(&server).chain(of_store) {
            warn!("the change to `{setting}` needs a restart");
        }
        let rules = policy.own_rules().len();
        self.refusal_log.switch_to(log_file);
        self.config.send_replace(Arc::new(server));
        self.limiter.reload_unchecked(policy);
        self.workers.update(self.limiter.engine(), transport.clone());
        self.transport = transport;
        info!(rules, "policy reloaded");
        Ok(())
    }
}
