//! `[admin]`.

use serde::Deserialize;

use super::Listen;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(default, deny_unknown_fields)]
pub struct AdminSettings {
    /// Its address. It has no TLS, so keep it private.
    pub listen: Listen,
}

impl Default for AdminSettings {
    fn default() -> Self {
        Self { listen: Listen::loopback(9090) }
    }
}
