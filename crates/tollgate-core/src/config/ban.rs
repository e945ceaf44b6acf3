//! The `[ban]` table.

use std::{
    num::{NonZeroU16, NonZeroUsize},
    path::PathBuf,
};

use serde::Deserialize;
use toml::Spanned;

use super::{List, Mistake, Secret, settings::unwritten};
use crate::{
    algorithms::Rate,
    time::{DAY, Period, SECOND},
};

const MOST_STRIKES: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Ban {
    /// More refusals than this earn a ban. Without it, only people ban.
    pub after: Option<Spanned<Rate>>,
    /// For the first offence, the second, and so on.
    pub duration: Spanned<List<Period>>,
    /// How long after a ban ends it still counts as an offence.
    pub forget_after: Period,
    /// What a banned address is told.
    pub message: String,
    /// The refusal log that Fail2ban reads.
    pub log: Option<PathBuf>,
    /// Enforce bans in the kernel too.
    pub nftables: Option<Nftables>,
    /// Mirror bans to a Cloudflare IP list.
    pub cloudflare: Option<Cloudflare>,
}

impl Default for Ban {
    fn default() -> Self {
        Self {
            after: None,
            duration: unwritten(List(vec![Period(DAY)])),
            forget_after: Period(30 * DAY),
            message: "This address is temporarily banned.".to_owned(),
            log: None,
            nftables: None,
            cloudflare: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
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
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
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

impl Ban {
    pub fn threshold(&self) -> Option<Rate> {
        self.after.as_ref().map(|rate| *rate.get_ref())
    }

    /// The length of a ban after this many earlier ones.
    pub fn duration_after(&self, offences: usize) -> Period {
        let List(durations) = self.duration.get_ref();
        durations[offences.min(durations.len() - 1)]
    }

    pub(super) fn check(&self) -> Result<(), Mistake> {
        if let Some(after) =
            self.after.as_ref().filter(|after| after.get_ref().amount > MOST_STRIKES)
        {
            return Err(Mistake::at(after, "`after` can be at most 1_000_000 refusals"));
        }
        if self.duration.get_ref().0.is_empty() {
            return Err(Mistake::at(&self.duration, "`duration` is an empty list"));
        }
        if let Some(Nftables { ports, table }) = &self.nftables {
            if ports.get_ref().is_empty() {
                return Err(Mistake::at(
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
                return Err(Mistake::at(
                    table,
                    "`table` is `tollgate`, then up to 24 letters, digits or `_`",
                ));
            }
        }
        let api_url = self.cloudflare.as_ref().and_then(|cloudflare| cloudflare.api_url.as_ref());
        api_url.map_or(Ok(()), |url| super::auth::check_secure_url("api_url", url))
    }
}
