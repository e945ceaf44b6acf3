//! The API's answers about bans.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_limiter as limiter;

use super::values::{NextCursor, Rfc3339, network_text, rfc_3339};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Ban")]
pub struct BanView {
    pub address: String,
    pub since: Rfc3339,
    pub until: Rfc3339,
    /// It was earned by strikes.
    pub automatic: bool,
    pub by: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Bans {
    pub bans: Vec<BanView>,
    pub next_cursor: Option<NextCursor>,
    /// False unless the policy's mode is `enforce`.
    pub enforced: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Lifted {
    pub lifted: String,
    pub still_covered_by: Option<BanView>,
}

impl From<limiter::Ban> for BanView {
    fn from(ban: limiter::Ban) -> Self {
        Self {
            address: network_text(ban.network),
            since: rfc_3339(ban.event.at),
            until: rfc_3339(ban.until),
            automatic: ban.is_automatic,
            by: ban.event.by.clone(),
            reason: ban.event.reason.clone(),
        }
    }
}
