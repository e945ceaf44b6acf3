//! The policy file: reading it, checking it, and the result.

mod auth;
mod ban;
pub mod checks;
mod compile;
mod document;
mod environment;
mod error;
#[cfg(feature = "jwt")]
mod jwt;
mod lint;
pub mod mail;
mod profiles;
mod rules;
pub mod scenarios;
#[cfg(feature = "schema")]
mod schema;
pub mod settings;
mod store_url;
mod tiers;
mod values;
mod variables;
mod watches;

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    time::Duration,
};

pub(crate) use self::lint::hidden_by;
#[cfg(feature = "schema")]
pub use self::schema::json_schema;
use self::settings::Settings;
pub use self::{
    ban::Ban as BanSettings,
    document::{Document, MAX_POLICY_SIZE},
    environment::Environment,
    error::{PolicyError, SettingError},
    store_url::{RedisUrl, ServerAddress, StoreUrl, Topology},
    values::{List, Secret, Size, TrustedProxy},
};
use crate::{
    Peer,
    identity::{Auth, Clients, Hop},
    normalize::{
        Framework, {self},
    },
    response::Responder,
    rules::{KeyPart, Mode, Router, Rule},
    watch::Watches,
};

#[derive(Clone, Debug)]
pub struct Policy {
    pub(crate) mode: Mode,
    pub(crate) rules: Vec<Rule>,
    pub(crate) clients: Clients,
    pub(crate) auth: Auth,
    hold_timeout: Duration,
    pub(crate) store: settings::Store,
    pub(crate) ban: BanSettings,
    mail: Option<mail::Sender>,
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
        Self::from_document(&Document::parse(name, text, environment)?)
    }

    /// Reads the policy of a file that is already parsed.
    pub fn from_document(document: &Document) -> Result<Self, PolicyError> {
        let environment = document.environment();
        let mut settings: Settings = document.read()?;
        // Before the overrides, whose paths start from the working directory.
        settings.store.state_dir = settings.store.state_dir.map(|path| environment.resolve(&path));
        environment.adjust(&mut settings);
        let locate = |error| document.locate(error);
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

    /// Whom those emails come from.
    pub fn mail_sender(&self) -> Option<&mail::Sender> {
        self.mail.as_ref()
    }

    /// What the origin is built on.
    pub fn framework(&self) -> Framework {
        self.framework
    }

    /// Whether quota headers go on responses that shared caches may keep.
    pub fn has_headers_on_public(&self) -> bool {
        self.responder.quota_on_public
    }

    /// Whether any rule looks at the host.
    pub fn has_host_rules(&self) -> bool {
        self.has_host_rules
    }

    /// Whether this peer may describe requests: a listed proxy or, while none is listed, this machine.
    #[inline]
    pub fn trusts_caller(&self, caller: Peer) -> bool {
        let is_local = match caller {
            Peer::Ip(address) => {
                [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()].contains(&address)
            }
            Peer::Unix => true,
        };
        is_local && self.clients.proxies.is_empty() && !self.clients.trust_unix
            || self.clients.hop(caller) == Hop::Proxy
    }

    /// The language in which to write to an account whose own language is `own`.
    pub fn language(&self, own: Option<mail::Language>) -> mail::Language {
        self.mail.as_ref().map_or(own.unwrap_or(mail::Language::English), |mail| mail.language(own))
    }

    /// How long a decision waits for the part of a body that it needs.
    pub fn hold_timeout(&self) -> Duration {
        self.hold_timeout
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
