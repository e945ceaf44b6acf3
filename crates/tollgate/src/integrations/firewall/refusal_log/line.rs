//! The log's format, which `integrations/fail2ban/filter.d/tollgate.conf` matches.

use std::net::IpAddr;

use jiff::Timestamp;
use tollgate_core::{identity::Clients, time::Millis};
use tollgate_limiter::{IpNet, network_name};

/// Holds no text of the client's, so no client can forge a line.
pub struct Refusal {
    /// A Unix time.
    pub at: Millis,
    pub address: IpAddr,
    pub rule: String,
}

impl Refusal {
    pub fn line(&self, clients: &Clients) -> String {
        let time = Timestamp::from_millisecond(self.at as i64).unwrap_or(Timestamp::MAX);
        let client = network_name(self.network_to_ban(clients));
        format!("{time:.3} refused client={client} rule={}\n", self.rule)
    }

    /// Fail2ban bans all that a line names, so that must take in nothing protected.
    fn network_to_ban(&self, clients: &Clients) -> IpNet {
        let (network, exact) = (clients.network(self.address), self.address.to_canonical().into());
        let overlaps = |range: IpNet| network.contains(&range) || range.contains(&network);
        if network == exact || clients.protected().any(overlaps) { exact } else { network }
    }
}
