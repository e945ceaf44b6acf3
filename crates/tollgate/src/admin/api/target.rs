//! What an address or range means when an operator names it.

use std::net::IpAddr;

use tollgate_core::identity::{Clients, Network};
use tollgate_limiter::{Ban, IpNet, Limiter};

use crate::admin::Problem;

pub struct Target {
    /// What a ban on it covers.
    pub network: IpNet,
    /// Set if it was written without a length.
    pub address: Option<IpAddr>,
}

impl Target {
    pub fn read(text: &str, clients: &Clients) -> Result<Self, Problem> {
        let Network(network) = text.parse().map_err(Problem::invalid)?;
        Ok(if text.contains('/') {
            Self { network: network.trunc(), address: None }
        } else {
            Self { network: clients.network(network.addr()), address: Some(network.addr()) }
        })
    }

    /// A ban that covers all of it.
    pub fn covering_ban(&self, limiter: &Limiter) -> Option<Ban> {
        match self.address {
            Some(address) => limiter.ban_on(address),
            None => limiter.ban_on_network(self.network),
        }
    }

    /// Whether it is what one counter counts: an address, or an IPv6 prefix of the policy's length.
    pub fn is_one_client(&self, clients: &Clients) -> bool {
        clients.network(self.network.addr()) == self.network
    }
}
