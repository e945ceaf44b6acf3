//! How the API writes the values that several answers have.

use std::ops::Deref;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_core::time::Millis;
use tollgate_limiter::{self as limiter, IpNet};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("format" = "date-time"))]
pub struct Rfc3339(String);

impl Deref for Rfc3339 {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

pub fn rfc_3339(time: Millis) -> Rfc3339 {
    let time = i64::try_from(time).ok().and_then(|ms| jiff::Timestamp::from_millisecond(ms).ok());
    Rfc3339(format!("{:.3}", time.unwrap_or(jiff::Timestamp::MAX)))
}

/// The `cursor` of the next page. The last page has null.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct NextCursor(pub String);

/// When something was done, by whom and why.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ChangeRecord {
    pub at: Rfc3339,
    pub by: String,
    pub reason: String,
}

impl ChangeRecord {
    pub(super) fn of(event: &limiter::Event) -> Self {
        Self { at: rfc_3339(event.at), by: event.by.clone(), reason: event.reason.clone() }
    }
}

/// An IPv6 network always shows its length: without one, it would be read back as a whole prefix.
pub fn network_text(network: IpNet) -> String {
    match network {
        IpNet::V4(_) => limiter::network_name(network),
        IpNet::V6(_) => network.to_string(),
    }
}

/// A variant's name in the API.
pub fn variant_name(variant: impl Serialize) -> String {
    serde_json::to_value(variant).and_then(serde_json::from_value).expect("a name")
}
