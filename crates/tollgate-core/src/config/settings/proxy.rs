//! The one key of `[proxy]` that the library also obeys.

use std::time::Duration;

use serde::Deserialize;

use crate::time::{Period, SECOND};

/// The default of `proxy.body_timeout`.
pub const BODY_TIMEOUT: Period = Period(30 * SECOND);

#[derive(Debug, Default, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
pub(in crate::config) struct Proxy {
    body_timeout: Option<Period>,
}

impl Proxy {
    /// A trickle is given four times what silence is, and then its memory goes to others.
    pub fn hold_timeout(&self) -> Duration {
        4 * self.body_timeout.unwrap_or(BODY_TIMEOUT).duration()
    }
}
