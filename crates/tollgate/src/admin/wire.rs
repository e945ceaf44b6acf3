//! The API's answers, as the server writes them and the commands read them.

mod accounts;
mod audit;

use serde::{Deserialize, Serialize};
use tollgate_core::time::{Millis, seconds};
use tollgate_limiter::{
    IpNet, {self as limiter},
};

pub use self::{accounts::*, audit::*};

#[derive(Serialize, Deserialize)]
pub struct Ban {
    pub address: String,
    pub since: String,
    pub until: String,
    pub automatic: bool,
    pub by: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct Bans {
    pub bans: Vec<Ban>,
    pub next_cursor: Option<String>,
    /// False unless the policy's mode is `enforce`.
    pub enforced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Lifted {
    pub lifted: String,
    pub still_covered_by: Option<Ban>,
}

#[derive(Serialize, Deserialize)]
pub struct Usage {
    pub client: String,
    pub kind: ClientKind,
    pub tiers: Vec<Tier>,
    pub unlisted_rules: Vec<String>,
    pub strikes: Option<usize>,
    pub ban: Option<Ban>,
    pub suspension: Option<Suspension>,
    pub local_view: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ClientKind {
    Address,
    User,
}

#[derive(Serialize, Deserialize)]
pub struct Tier {
    pub rule: String,
    pub tier: String,
    pub rate: String,
    /// The policy's rate.
    pub usual_rate: String,
    pub own_until: Option<String>,
    pub limit: u32,
    pub used: u64,
    pub remaining: u32,
    /// In seconds.
    pub resets_in: Option<u64>,
}

/// An IPv6 network always shows its length: without one, it would be read back as a whole prefix.
pub fn name(network: IpNet) -> String {
    match network {
        IpNet::V4(_) => limiter::network_name(network),
        IpNet::V6(_) => network.to_string(),
    }
}

pub(super) fn rfc_3339(time: Millis) -> String {
    let time = i64::try_from(time).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    format!("{:.3}", time.unwrap_or(jiff::Timestamp::MAX))
}

impl From<limiter::Ban> for Ban {
    fn from(ban: limiter::Ban) -> Self {
        Self {
            address: name(ban.network),
            since: rfc_3339(ban.event.at),
            until: rfc_3339(ban.until),
            automatic: ban.is_automatic,
            by: ban.event.by.clone(),
            reason: ban.event.reason.clone(),
        }
    }
}

impl From<limiter::TierUsage> for Tier {
    fn from(usage: limiter::TierUsage) -> Self {
        Self {
            rule: usage.rule,
            tier: usage.tier,
            rate: usage.rate.to_string(),
            usual_rate: usage.usual_rate.to_string(),
            own_until: usage.own_until.map(rfc_3339),
            limit: usage.limit,
            used: usage.used,
            remaining: usage.remaining,
            resets_in: usage.reset.map(seconds),
        }
    }
}
