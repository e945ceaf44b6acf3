//! The `[[watch]]` tables as they are written.

use std::num::NonZeroU32;

use serde::Deserialize;
use toml::Spanned;

use super::values::List;
use crate::{
    algorithms::Rate,
    routing::Pattern,
    text::{Secret, keyword_enum},
    time::Period,
};

keyword_enum! {
    /// What a watch looks for.
    Kind {
        /// Far more requests than usual.
        Volume = "volume",
        /// Many different ids or pages.
        Walk = "walk",
        /// Many reads soon after a login.
        Sensitive = "sensitive",
    }
}

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct Watch {
    /// Cases and counts are kept under it.
    pub name: Spanned<String>,
    /// What it looks for.
    pub kind: Kind,
    /// Routes, written as in rules.
    #[serde(rename = "match")]
    pub patterns: Option<Spanned<List<Pattern>>>,
    /// Accounts to leave alone.
    #[serde(default)]
    pub except: List<String>,
    /// Suspend the account as well as opening a case.
    #[serde(default)]
    pub suspend: bool,
    /// Where to post a case.
    pub webhook: Option<Spanned<Secret>>,
    /// The key that signs the post.
    pub webhook_secret: Option<Spanned<Secret>>,
    /// For `volume`: how many times its hourly peak an account may reach.
    pub factor: Option<Spanned<f64>>,
    /// For `volume`: the peak of an account that declared none.
    pub default_peak: Option<Spanned<NonZeroU32>>,
    /// For `volume`: requests an hour that never open a case.
    pub floor: Option<Spanned<NonZeroU32>>,
    /// For `walk`: the most different ids.
    pub ids: Option<Spanned<Rate>>,
    /// For `walk`: the most different pages.
    pub pages: Option<Spanned<Rate>>,
    /// For `walk`: the parameters that name a page.
    pub page_params: Option<Spanned<List<String>>>,
    /// For `sensitive`: the most requests soon after a login.
    pub reads: Option<Spanned<Rate>>,
    /// For `sensitive`: how long "soon" is.
    pub after_login: Option<Spanned<Period>>,
}
