//! The keys of `[ban]` that carry bans to a firewall.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    path::PathBuf,
};

use serde::Deserialize;
use tollgate_core::{
    config::{Secret, SettingError, checks::check_secure_url, settings::unwritten},
    time::{Period, SECOND},
};
use toml::Spanned;

#[derive(Debug, Default, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
pub struct FirewallSettings {
    /// The refusal log that Fail2ban reads.
    pub log: Option<PathBuf>,
    /// Enforce bans in the kernel too.
    pub nftables: Option<Nftables>,
    /// Mirror bans to a Cloudflare IP list.
    pub cloudflare: Option<Cloudflare>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(deny_unknown_fields)]
pub struct Nftables {
    /// The TCP ports that a ban closes.
    pub ports: Spanned<Vec<NonZeroU16>>,
    /// Tollgate's own table. The name starts with `tollgate`.
    #[serde(default = "default_table")]
    pub table: Spanned<String>,
}

fn default_table() -> Spanned<String> {
    unwritten("tollgate".to_owned())
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(deny_unknown_fields)]
pub struct Cloudflare {
    /// The account's id, not its name.
    pub account_id: String,
    /// The list's id, not its name.
    pub list_id: String,
    /// An API token that may edit the list.
    pub token: Secret,
    /// Another address for the API.
    pub api_url: Option<Spanned<String>>,
    /// The least time between two rounds of changes.
    #[serde(default = "default_interval")]
    pub interval: Period,
    /// The most entries that the list may hold.
    #[serde(default = "default_max_items")]
    pub max_items: NonZeroUsize,
}

fn default_interval() -> Period {
    Period(10 * SECOND)
}

fn default_max_items() -> NonZeroUsize {
    NonZeroUsize::new(10_000).expect("not zero")
}

impl FirewallSettings {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        if let Some(Nftables { ports, table }) = &self.nftables {
            if ports.get_ref().is_empty() {
                return Err(SettingError::at(
                    ports,
                    "`ports` is an empty list\nname the ports to guard, such as [80, 443]",
                ));
            }
            // The table is replaced whole, so it must not be anyone else's.
            let suffix = table.get_ref().strip_prefix("tollgate");
            if !suffix.is_some_and(|rest| {
                rest.len() <= 24
                    && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            }) {
                return Err(SettingError::at(
                    table,
                    "`table` is `tollgate`, then up to 24 letters, digits or `_`",
                ));
            }
        }
        let api_url = self.cloudflare.as_ref().and_then(|cloudflare| cloudflare.api_url.as_ref());
        api_url.map_or(Ok(()), |url| check_secure_url("api_url", url))
    }
}
