//! Carrying bans to the layers in front of the gateway. None of it is on the request path, and
//! the gateway enforces every ban itself whatever becomes of these.

mod cloudflare;
mod layer;
mod nftables;
mod refusal_log;

use std::{io, sync::Arc};

use tollgate_core::rules::Mode;
use tollgate_limiter::{Ban, Limiter};

pub use self::{
    layer::{Layer, LayerReport},
    refusal_log::{LogFile, RefusalLog},
};
use super::CurrentConfig;

pub struct Layers {
    pub refusal_log: Layer,
    pub nftables: Layer,
    pub cloudflare: Layer,
}

impl Layers {
    /// Each layer follows the policy in force, and idles while that leaves it out.
    pub fn start(limiter: &Limiter, config: CurrentConfig) -> io::Result<Arc<Self>> {
        let layers = Arc::new(Self {
            refusal_log: Layer::new("refusal_log"),
            nftables: Layer::new("nftables"),
            cloudflare: Layer::new("cloudflare"),
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (limiter, own) = (limiter.clone(), layers.clone());
        let mirrors = async move {
            tokio::spawn(nftables::mirror(limiter.clone(), config.clone(), own.clone()));
            tokio::spawn(cloudflare::mirror(limiter, config, own.clone()));
            std::future::pending::<()>().await
        };
        std::thread::Builder::new()
            .name("tollgate-layers".to_owned())
            .spawn(move || runtime.block_on(mirrors))?;
        Ok(layers)
    }

    /// The layers that the policy uses.
    pub fn reports(&self) -> Vec<LayerReport> {
        [&self.refusal_log, &self.nftables, &self.cloudflare]
            .into_iter()
            .filter_map(Layer::report)
            .collect()
    }
}

/// The bans that a layer should hold: none, unless the policy refuses people.
fn bans_to_mirror(limiter: &Limiter) -> Vec<Ban> {
    if limiter.engine().policy().mode() == Mode::Enforce {
        limiter.bans(None, usize::MAX)
    } else {
        Vec::new()
    }
}
