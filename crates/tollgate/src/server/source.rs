//! Where an instance's policy comes from.

use tollgate_core::{PolicyError, rules::Mode};
use tollgate_limiter::PolicyFile;
use tracing::warn;

use super::transport::Transport;
use crate::{
    config::{Config, FlagOverrides},
    integrations::firewall::LogFile,
};

pub struct Source {
    pub file: PolicyFile,
    pub overrides: FlagOverrides,
    /// A policy made from flags, which has no file to watch.
    pub fixed_text: Option<String>,
}

impl Source {
    pub(super) fn text(&self) -> Result<String, PolicyError> {
        self.fixed_text.clone().map_or_else(|| self.file.text(), Ok)
    }

    /// Everything that can fail about a policy, so that a reload is whole or not at all.
    pub(super) fn prepare(
        &self,
        text: &str,
    ) -> anyhow::Result<(Config, Transport, Option<LogFile>)> {
        let name = self.file.path().to_string_lossy();
        let config = Config::parse(&name, text, &self.file, &self.overrides)?;
        let transport = Transport::new(&config.server, &self.file)?;
        let log_path = config.server.firewall.log.as_ref().map(|path| self.file.resolve(path));
        let log_file = log_path.map(LogFile::open).transpose()?;
        config.warnings().for_each(|warning| warn!("{warning}"));
        match config.policy.mode() {
            Mode::Enforce => {}
            Mode::Shadow => {
                warn!("the mode is shadow: requests are counted, and nobody is refused")
            }
            Mode::Off => warn!("the mode is off: nobody is counted or refused"),
        }
        Ok((config, transport, log_file))
    }
}
