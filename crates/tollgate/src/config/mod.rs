//! The server's own settings, which lie in the same file as the policy.

mod admin;
mod decision;
mod endpoints;
mod firewall;
pub mod mail;
mod overrides;
mod proxy;
#[cfg(test)]
mod tests;

use serde::Deserialize;
use tollgate_core::{
    Policy, PolicyError,
    config::{Document, Environment, SettingError},
};

use self::{
    admin::AdminSettings,
    decision::DecisionSettings,
    firewall::FirewallSettings,
    mail::{Mail, MailTable},
};
pub use self::{
    endpoints::{Listen, Upstream, UpstreamAddress},
    firewall::{Cloudflare, Nftables},
    overrides::FlagOverrides,
    proxy::ProxySettings,
};

/// All that a policy file says.
#[derive(Debug)]
pub struct Config {
    pub policy: Policy,
    pub server: ServerConfig,
}

#[derive(Debug)]
pub struct ServerConfig {
    pub proxy: ProxySettings,
    pub decision: DecisionSettings,
    pub admin: AdminSettings,
    pub firewall: FirewallSettings,
    pub mail: Option<Mail>,
    /// A warning for each setting that the proxy applies, and the decision listener beside it does not.
    pub left_to_proxy: Vec<PolicyError>,
}

/// The server's settings in force. A reload replaces them just before the limiter's policy, so a
/// task that the limiter wakes finds the new ones.
pub type CurrentConfig = tokio::sync::watch::Receiver<std::sync::Arc<ServerConfig>>;

// As they are written. The policy reads the other keys, and refuses those that nobody knows.
#[derive(Default, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(default)]
struct ServerTables {
    /// Where clients connect, and the API to forward to.
    proxy: ProxySettings,
    /// Answers nginx, Caddy, Traefik and direct callers.
    decision: DecisionSettings,
    /// Health checks, metrics and the admin API.
    admin: AdminSettings,
    ban: FirewallSettings,
    /// The server and the text for emails about suspensions.
    mail: Option<MailTable>,
}

impl Config {
    /// `name` is the file's, for error messages.
    pub fn parse(
        name: &str,
        text: &str,
        environment: &dyn Environment,
        overrides: &FlagOverrides,
    ) -> Result<Self, PolicyError> {
        let document = Document::parse(name, text, environment)?;
        // First, so that a misspelt `mail.from` is called that, and not missing.
        let mut tables: ServerTables = document.read()?;
        tables.resolve_sockets(environment);
        overrides.apply(&mut tables);
        let policy = Policy::from_document(&document)?;
        let server = tables.check(&policy, &document).map_err(|error| document.locate(error))?;
        Ok(Self { policy, server })
    }

    /// What is valid but may not be meant.
    pub fn warnings(&self) -> impl Iterator<Item = &PolicyError> {
        self.policy.warnings().iter().chain(&self.server.left_to_proxy)
    }
}

impl ServerConfig {
    /// Whether `serve` opens the proxy's listeners.
    pub fn has_proxy(&self) -> bool {
        self.decision.listen.is_none()
            || self.proxy.upstream.is_some() && !self.proxy.listen.0.is_empty()
    }
}

impl ServerTables {
    /// Sockets are opened by code that knows of no policy file.
    fn resolve_sockets(&mut self, environment: &dyn Environment) {
        let Self { proxy, decision, admin, .. } = self;
        for listen in
            proxy.listen.0.iter_mut().chain(&mut decision.listen).chain([&mut admin.listen])
        {
            if let Listen::Unix(path) = listen {
                *path = environment.resolve(path);
            }
        }
        if let Some(Upstream { address: UpstreamAddress::Unix(path), .. }) = &mut proxy.upstream {
            *path = environment.resolve(path);
        }
    }

    fn check(self, policy: &Policy, document: &Document) -> Result<ServerConfig, SettingError> {
        let Self { proxy, decision, admin, ban: firewall, mail } = self;
        proxy.check(document)?;
        let listens = !proxy.listen.0.is_empty();
        if !listens && decision.listen.is_none() {
            return Err(SettingError::nowhere("`proxy.listen` is an empty list"));
        }
        firewall.check()?;
        let forwards = proxy.upstream.is_some() || document.lacks_variable("proxy.upstream");
        let warnings = decision.check(policy, document, listens && forwards)?;
        let left_to_proxy = warnings.into_iter().map(|warning| document.locate(warning)).collect();
        let mail = mail.zip(policy.mail_sender());
        let mail =
            mail.map(|(table, sender)| table.load(sender, document.environment())).transpose()?;
        Ok(ServerConfig { proxy, decision, admin, firewall, mail, left_to_proxy })
    }
}

/// The JSON Schema of a policy file.
pub fn json_schema() -> serde_json::Value {
    tollgate_core::config::json_schema::<ServerTables>()
}
