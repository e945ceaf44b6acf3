//! The `[mail]` table.

mod reasons;
mod smtp;
mod template;

use std::{path::Path, str::FromStr};

pub use email_address::EmailAddress as Address;
use serde::Deserialize;
use toml::Spanned;

use self::template::Template;
pub use self::{
    smtp::{Security, SmtpUrl},
    template::{Facts, Letter},
};
use super::{Environment, Mistake, Secret, variables::UNSET};
use crate::text::{deserialize_from_str, keyword_enum};

/// Stands in for an address whose variable an offline command does not have.
const UNSET_ADDRESS: &str = "unset@example.invalid";

keyword_enum!(Language { English = "en", French = "fr" });

#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(deny_unknown_fields)]
pub struct Mail {
    /// The server, as `smtp://`, `smtp+starttls://` or `smtps://`.
    smtp: SmtpUrl,
    /// The login's name.
    username: Option<Spanned<String>>,
    /// The login's password.
    password: Option<Spanned<Secret>>,
    /// A PEM file with a certificate to trust besides the system's.
    ca: Option<Spanned<String>>,
    /// The sender, with or without a name.
    pub from: Mailbox,
    /// Where answers go.
    pub reply_to: Option<Mailbox>,
    /// For accounts that have none.
    language: Option<Language>,
    /// A file with the text, for both languages.
    template: Option<Spanned<String>>,
    /// A file with the English text.
    template_en: Option<Spanned<String>>,
    /// A file with the French text.
    template_fr: Option<Spanned<String>>,
    /// The PEM text of `ca`.
    #[serde(skip)]
    pub authorities: Option<Vec<u8>>,
    #[serde(skip)]
    own_templates: Vec<(Language, Template)>,
}

/// `api@example.org`, or `Name <api@example.org>`.
#[derive(Clone, Debug)]
pub struct Mailbox {
    pub name: Option<String>,
    pub address: Address,
}

/// Reads one bare address.
pub fn address(text: &str) -> Result<Address, String> {
    let is_unseen = |c: char| c.is_control() || c.is_whitespace() && c != ' ';
    let bare = email_address::Options::default().without_display_text();
    let address = Address::parse_with_options(text.trim(), bare)
        .ok()
        .filter(|_| !text.trim().contains(is_unseen));
    address.ok_or_else(|| format!("{text:?} is not an email address, such as name@example.org"))
}

impl FromStr for Mailbox {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = if text.starts_with(UNSET) { UNSET_ADDRESS } else { text.trim() };
        let named = text.strip_suffix('>').and_then(|text| text.rsplit_once('<'));
        let (name, bare) = named.unwrap_or(("", text));
        if name.contains(char::is_control) {
            return Err("the name before an address is one line of text".to_owned());
        }
        let name = name.trim().trim_matches('"');
        Ok(Self { name: (!name.is_empty()).then(|| name.to_owned()), address: address(bare)? })
    }
}

deserialize_from_str!(Mailbox => "an email address in quotes");

impl Mail {
    pub fn smtp(&self) -> &SmtpUrl {
        &self.smtp
    }

    /// For an account whose own language is `own`.
    pub fn language(&self, own: Option<Language>) -> Language {
        own.or(self.language).unwrap_or(Language::English)
    }

    /// The email about a suspension, in the account's language or else the policy's.
    pub fn letter(&self, language: Option<Language>, facts: Facts) -> Letter {
        let language = self.language(language);
        let own = self.own_templates.iter().find(|(own, _)| *own == language);
        let template = own.map_or_else(|| Template::built_in(language), |(_, own)| own.clone());
        template.fill(language, facts, &self.contact())
    }

    /// Without `reply_to`, answers go to the `contact` that the 403 names, if that is an address.
    pub(super) fn replying_to(self, contact: Option<&str>) -> Self {
        Self { reply_to: self.reply_to.or_else(|| contact?.parse().ok()), ..self }
    }

    /// Whom a suspended account can write to.
    pub(super) fn contact(&self) -> String {
        self.reply_to.as_ref().unwrap_or(&self.from).address.to_string()
    }

    pub(super) fn known_contact(&self) -> Option<String> {
        Some(self.contact()).filter(|address| address != UNSET_ADDRESS)
    }

    pub(super) fn check(mut self, environment: &dyn Environment) -> Result<Self, Mistake> {
        self.settle_login()?;
        let read = |path: &Spanned<String>| {
            let name = path.get_ref();
            let bytes = (!name.starts_with(UNSET)).then(|| environment.read(Path::new(name)));
            bytes.transpose().map_err(|why| Mistake::at(path, format!("cannot read {name}: {why}")))
        };
        if let Some(path) = &self.ca {
            self.authorities = read(path)?;
            self.authorities
                .iter()
                .try_for_each(|pem| super::compile::check_certificate(path, pem))?;
        }
        let paths = [(Language::English, &self.template_en), (Language::French, &self.template_fr)];
        for (language, path) in paths {
            let Some(path) = path.as_ref().or(self.template.as_ref()) else { continue };
            let Some(bytes) = read(path)? else { continue };
            let template = Template::read(&bytes)
                .map_err(|why| Mistake::at(path, format!("in {}, {why}", path.get_ref())))?;
            self.own_templates.push((language, template));
        }
        Ok(self)
    }

    fn settle_login(&mut self) -> Result<(), Mistake> {
        let advice = "set both `mail.username` and `mail.password`";
        match (self.username.take(), self.password.take()) {
            (Some(name), _) if self.smtp.login.is_some() => {
                return Err(Mistake::at(&name, "`mail.smtp` already has a login"));
            }
            (Some(name), Some(password)) => {
                self.smtp.login = Some((name.into_inner(), password.into_inner()));
            }
            (Some(name), None) => return Err(Mistake::at(&name, advice)),
            (None, Some(password)) => return Err(Mistake::at(&password, advice)),
            (None, None) => {}
        }
        Ok(())
    }
}
