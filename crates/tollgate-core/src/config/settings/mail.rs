//! Email addresses, and the part of `[mail]` that bears on what a suspended account is told.

use std::str::FromStr;

pub use email_address::EmailAddress as Address;
use serde::Deserialize;

pub use crate::text::Language;
use crate::{InvalidValue, config::settings::values::is_unset, text::deserialize_from_str};

/// Stands in for an address whose variable an offline command does not have.
const UNSET_ADDRESS: &str = "unset@example.invalid";

/// The keys of `[mail]` that say whom emails come from, and in which language.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
pub struct Sender {
    from: Mailbox,
    reply_to: Option<Mailbox>,
    language: Option<Language>,
}

/// An address such as `api@example.org` or `Name <api@example.org>`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Mailbox {
    /// The name before the address.
    pub name: Option<String>,
    /// The bare address.
    pub address: Address,
}

/// Reads one bare address.
pub fn address(text: &str) -> Result<Address, InvalidValue> {
    let is_unseen = |c: char| c.is_control() || c.is_whitespace() && c != ' ';
    let bare = email_address::Options::default().without_display_text();
    let address = Address::parse_with_options(text.trim(), bare)
        .ok()
        .filter(|_| !text.trim().contains(is_unseen));
    address.ok_or_else(|| {
        InvalidValue::new(format!("{text:?} is not an email address, such as name@example.org"))
    })
}

impl FromStr for Mailbox {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = if is_unset(text) { UNSET_ADDRESS } else { text.trim() };
        let named = text.strip_suffix('>').and_then(|text| text.rsplit_once('<'));
        let (name, bare) = named.unwrap_or(("", text));
        if name.contains(char::is_control) {
            return Err(InvalidValue::new("the name before an address is one line of text"));
        }
        let name = name.trim().trim_matches('"');
        Ok(Self { name: (!name.is_empty()).then(|| name.to_owned()), address: address(bare)? })
    }
}

deserialize_from_str!(Mailbox => "an email address in quotes");

impl Sender {
    /// The mailbox in `From`.
    pub fn from(&self) -> &Mailbox {
        &self.from
    }

    /// Where answers go, if not to the sender.
    pub fn reply_to(&self) -> Option<&Mailbox> {
        self.reply_to.as_ref()
    }

    /// The language for an account whose own language is `own`.
    pub fn language(&self, own: Option<Language>) -> Language {
        own.or(self.language).unwrap_or(Language::English)
    }

    /// The address that a suspended account can write to.
    pub fn contact(&self) -> String {
        self.reply_to.as_ref().unwrap_or(&self.from).address.to_string()
    }

    /// Without `reply_to`, answers go to the `contact` that the 403 names, if that is an address.
    pub(in crate::config) fn replying_to(self, contact: Option<&str>) -> Self {
        Self { reply_to: self.reply_to.or_else(|| contact?.parse().ok()), ..self }
    }

    pub(in crate::config) fn known_contact(&self) -> Option<String> {
        Some(self.contact()).filter(|address| address != UNSET_ADDRESS)
    }
}
