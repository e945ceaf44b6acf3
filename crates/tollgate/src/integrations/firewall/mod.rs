//! Carrying bans to the firewalls in front of the gateway. None of it is on the request path, and
//! the gateway enforces every ban itself whatever becomes of these.

mod cloudflare;
mod health;
mod nftables;
mod refusal_log;

use std::{io, sync::Arc};

use tollgate_core::rules::Mode;
use tollgate_limiter::{Ban, Limiter};

pub use self::{
    health::{FirewallHealth, FirewallReport},
    refusal_log::{LogFile, RefusalLog},
};
use crate::config::CurrentConfig;

pub struct Firewalls {
    pub refusal_log: FirewallHealth,
    pub nftables: FirewallHealth,
    pub cloudflare: FirewallHealth,
}

impl Firewalls {
    /// Each follows the policy in force, and idles while that leaves it out.
    pub fn start(limiter: &Limiter, config: CurrentConfig) -> io::Result<Arc<Self>> {
        let firewalls = Arc::new(Self {
            refusal_log: FirewallHealth::new("refusal_log"),
            nftables: FirewallHealth::new("nftables"),
            cloudflare: FirewallHealth::new("cloudflare"),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (limiter, own) = (limiter.clone(), firewalls.clone());
        let mirrors = async move {
            let nftables = || nftables::mirror(limiter.clone(), config.clone(), own.clone());
            let cloudflare = || cloudflare::mirror(limiter.clone(), config.clone(), own.clone());
            tokio::join!(
                limiter.supervisor().keep_running("updating nftables", nftables),
                limiter.supervisor().keep_running("updating Cloudflare", cloudflare),
            );
        };
        std::thread::Builder::new()
            .name("tollgate-firewalls".to_owned())
            .spawn(move || runtime.block_on(mirrors))?;
        Ok(firewalls)
    }

    /// Those that the policy uses.
    pub fn reports(&self) -> Vec<FirewallReport> {
        [&self.refusal_log, &self.nftables, &self.cloudflare]
            .into_iter()
            .filter_map(FirewallHealth::report)
            .collect()
    }
}

/// The bans that a firewall should hold: none, unless the policy refuses people.
fn bans_to_mirror(limiter: &Limiter) -> Vec<Ban> {
    if limiter.engine().policy().mode() == Mode::Enforce {
        limiter.bans(None, usize::MAX)
    } else {
        Vec::new()
    }
}
