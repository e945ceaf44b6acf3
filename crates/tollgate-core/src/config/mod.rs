//! The policy file: reading it, checking it, and the result.

mod auth;
mod ban;
mod compile;
mod decision;
mod endpoints;
mod error;
mod lint;
pub mod mail;
mod profiles;
mod rules;
pub mod scenarios;
#[cfg(feature = "schema")]
pub(crate) mod schema;
pub mod settings;
mod store_url;
mod tiers;
mod values;
mod variables;
mod watches;

use std::{io, path::Path};

use toml::{Spanned, de::DeTable};

pub(crate) use self::lint::hidden_by;
#[cfg(feature = "schema")]
pub(crate) use self::schema::Schema;
#[cfg(feature = "schema")]
pub use self::schema::json_schema;
pub use self::{
    ban::{Ban as BanSettings, Cloudflare, Nftables},
    decision::Decision as DecisionSettings,
    endpoints::{Listen, Upstream, UpstreamAddress},
    error::PolicyError,
    mail::Mail,
    store_url::{RedisUrl, ServerAddress, StoreUrl, Topology},
    values::{List, Secret, Size, TrustedProxy},
};
use self::{error::Mistake, settings::Settings};
use crate::{
    identity::{Auth, Clients},
    normalize::{
        Framework, {self},
    },
    response::Responder,
    rules::{KeyPart, Mode, Router, Rule},
    watch::Watches,
};

/// The largest policy file, in bytes.
pub const MAX_POLICY_SIZE: usize = 4 * 1024 * 1024;

/// The world outside the file, which the core cannot reach by itself.
pub trait Environment {
    fn variable(&self, name: &str) -> Option<String>;

    /// Reads a file that the policy names.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// The profiles to lay over the file, in order.
    fn profiles(&self) -> &[String] {
        &[]
    }

    /// An offline command needs no secrets or addresses, so their variables may be unset.
    fn is_offline(&self) -> bool {
        false
    }

    /// Applies what outranks the file, such as command-line flags.
    fn adjust(&self, _settings: &mut Settings) {}
}

/// No variables, files or profiles.
impl Environment for () {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}

#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) mode: Mode,
    pub(crate) rules: Vec<Rule>,
    pub(crate) clients: Clients,
    pub(crate) auth: Auth,
    pub proxy: settings::Proxy,
    pub decision: DecisionSettings,
    pub admin: settings::Admin,
    pub(crate) store: settings::Store,
    pub(crate) ban: BanSettings,
    pub mail: Option<Mail>,
    pub(crate) watches: Watches,
    pub(crate) warnings: Vec<PolicyError>,
    pub(crate) framework: Framework,
    pub(crate) base_path: String,
    pub(crate) router: Router,
    pub(crate) preflight: usize,
    pub(crate) has_host_rules: bool,
    pub(crate) has_body_rules: bool,
    pub(crate) responder: Responder,
}

impl Policy {
    /// Reads a policy. `name` is the file's, for error messages.
    pub fn parse(
        name: &str,
        text: &str,
        environment: &dyn Environment,
    ) -> Result<Self, PolicyError> {
        let text = text.trim_start_matches('\u{feff}');
        let locate = |mistake: Mistake| mistake.locate(name, text);
        let settings = read_settings(text, environment).map_err(locate)?;
        let (mut policy, warnings) = compile::policy(settings, environment).map_err(locate)?;
        policy.warnings = warnings.into_iter().map(locate).collect();
        Ok(policy)
    }

    /// Whether the policy is enforced, only counted, or off.
    #[inline]
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The file's rules in order, then the built-in allowances.
    #[inline]
    pub fn rules(&self) -> &[Rule] {
        &self.rules
    }

    /// How a client's address is found, and who is never limited.
    #[inline]
    pub fn clients(&self) -> &Clients {
        &self.clients
    }

    /// How a request's user is found.
    #[inline]
    pub fn auth(&self) -> &Auth {
        &self.auth
    }

    /// Where counters are kept.
    #[inline]
    pub fn store(&self) -> &settings::Store {
        &self.store
    }

    /// When refusals earn a ban, and for how long.
    #[inline]
    pub fn ban(&self) -> &BanSettings {
        &self.ban
    }

    /// The signs of abuse to look for.
    #[inline]
    pub fn watches(&self) -> &Watches {
        &self.watches
    }

    /// What is valid but cannot be meant, such as a rule that can never match.
    #[inline]
    pub fn warnings(&self) -> &[PolicyError] {
        &self.warnings
    }

    /// Whether suspended accounts are sent an email.
    pub fn sends_mail(&self) -> bool {
        self.mail.is_some()
    }

    /// The language in which to write to an account whose own language is `own`.
    pub fn language(&self, own: Option<mail::Language>) -> mail::Language {
        self.mail.as_ref().map_or(own.unwrap_or(mail::Language::English), |mail| mail.language(own))
    }

    /// How long a decision waits for the part of a body that it needs.
    pub fn hold_timeout(&self) -> std::time::Duration {
        self.proxy.hold_timeout()
    }

    /// The same policy, but counting in memory whatever store it names.
    #[must_use]
    pub fn in_memory(mut self) -> Self {
        self.store.url = StoreUrl::Memory;
        self
    }

    /// The file's own rules, without the built-in allowances.
    pub fn own_rules(&self) -> &[Rule] {
        &self.rules[..self.preflight]
    }

    /// Whether a request without this header could be decided differently.
    pub fn reads_header(&self, name: &http::HeaderName) -> bool {
        let is_key = |part: &KeyPart| matches!(part, KeyPart::Header(own) if normalize::is_same_to_cgi(name.as_str(), own.as_str()));
        let always = [
            "host",
            "content-length",
            "content-type",
            "content-encoding",
            "authorization",
            "cookie",
            "x-wp-nonce",
            "origin",
            "access-control-request-method",
            "x-forwarded-for",
            "x-forwarded-host",
        ];
        always.contains(&name.as_str())
            || self.auth.proxy_header.as_ref() == Some(name)
            || self.auth.api_keys.as_ref().is_some_and(|keys| keys.header == name)
            || self.rules.iter().flat_map(Rule::parts).any(is_key)
    }
}

fn parse_table(text: &str) -> Result<DeTable<'_>, Mistake> {
    if text.len() > MAX_POLICY_SIZE {
        return Err(Mistake::nowhere("the policy is larger than 4 MiB"));
    }
    Ok(DeTable::parse(text).map_err(|error| Mistake::syntax(error, text))?.into_inner())
}

fn read_settings(text: &str, environment: &dyn Environment) -> Result<Settings, Mistake> {
    let mut file = parse_table(text)?;
    file.remove("test");
    if let Some(rule) = file.get("rule").filter(|rule| rule.get_ref().is_table()) {
        return Err(Mistake::at(
            rule,
            "`rule` is a list of tables\nwrite [[rule]], in double brackets",
        ));
    }
    let profiles = profiles::take(&mut file)?;
    let resolve = |mut table: DeTable, offline| -> Result<Settings, Mistake> {
        variables::expand(&mut table, environment, offline)?;
        Ok(serde::Deserialize::deserialize(toml::de::Deserializer::from(Spanned::new(
            0..0,
            table,
        )))?)
    };
    let selected = profiles::select(&file, &profiles, environment.profiles())?;
    let mut settings = resolve(selected, environment.is_offline())?;
    // A misspelt key in a profile should not wait for the day that the profile is used.
    for (_, profile) in &profiles {
        let mut table = file.clone();
        profiles::overlay(&mut table, profile.clone());
        match resolve(table, true) {
            Err(mistake) if !mistake.is_unset_variable => return Err(mistake),
            _ => {}
        }
    }
    environment.adjust(&mut settings);
    Ok(settings)
}
