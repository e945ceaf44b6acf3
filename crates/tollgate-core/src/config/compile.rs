//! From settings to a policy, checking what no single value can show.

use super::{
    Environment, Policy, SettingError, TrustedProxy, auth,
    checks::{check_certificate, read_file},
    lint,
    mail::Sender,
    rules, settings,
    settings::Settings,
    watches,
};
use crate::{
    identity::{CLOUDFLARE, Clients, Ranges},
    response::{Cors, HeaderStyle, QuotaHeaders, Responder},
    rules::{Router, Rule},
};

/// The policy and its warnings.
pub(super) fn policy(
    settings: Settings,
    environment: &dyn Environment,
) -> Result<(Policy, Vec<SettingError>), SettingError> {
    settings.ban.check()?;
    let base = rules::base_path(&settings.api.base_path)?;
    let mut rules = rules::compile(&settings, &base)?;
    let built_in = rules::built_in(&settings);
    let vouch = auth::vouch(&settings, rules.len() + 1);
    let watches = watches::compile(&settings, &base)?;
    let suspended = suspended_message(&settings)?;
    let contact =
        settings.accounts.contact.clone().or_else(|| settings.mail.as_ref()?.known_contact());
    let trusts_a_proxy =
        settings.clients.trusted_proxies.0.iter().any(|proxy| *proxy != TrustedProxy::Cloudflare);
    let auth = auth::compile(settings.auth, trusts_a_proxy, vouch, environment)?;
    let mut warnings = lint::warnings(&settings.rule, &rules, &auth);
    let router = Router::new(&rules);
    let preflight = rules.len();
    rules.extend(built_in);
    let mail = settings.mail.map(|mail| mail.replying_to(settings.accounts.contact.as_deref()));
    let policy = Policy {
        mode: settings.mode,
        clients: clients(settings.clients, environment)?,
        auth,
        hold_timeout: settings.proxy.hold_timeout(),
        ban: settings.ban,
        mail,
        watches,
        store: store(settings.store, environment)?,
        warnings: Vec::new(),
        framework: settings.api.framework,
        base_path: base.iter().map(|segment| format!("/{segment}")).collect(),
        router,
        preflight,
        has_body_rules: rules.iter().any(|rule| rule.reads_body(settings.api.framework)),
        has_host_rules: rules.iter().any(|rule| !rule.hosts.is_empty()),
        responder: responder(settings.response, suspended, contact, &rules)?,
        rules,
    };
    warnings.extend(lint::address_lists(&policy.clients));
    Ok((policy, warnings))
}

fn store(
    mut store: settings::Store,
    environment: &dyn Environment,
) -> Result<settings::Store, SettingError> {
    if store.max_memory.get_ref().0 < 64 * 1024 {
        return Err(SettingError::at(&store.max_memory, "`max_memory` must be at least 64 KiB"));
    }
    let prefix = store.prefix.get_mut();
    prefix.truncate(prefix.trim_end_matches(':').len());
    // Braces would put every key in one Cluster slot.
    if prefix.is_empty()
        || !prefix.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(&byte))
    {
        return Err(SettingError::at(
            &store.prefix,
            "`prefix` is made of ASCII letters, digits, `_`, `-`, `.` and `:`",
        ));
    }
    if let Some(path) = store.ca.as_ref().filter(|_| !environment.is_offline()) {
        let pem = read_file(path, environment)?;
        check_certificate(path, &pem)?;
        store.authorities = Some(pem);
    }
    Ok(store)
}

fn clients(
    settings: settings::Clients,
    environment: &dyn Environment,
) -> Result<Clients, SettingError> {
    let ipv6_prefix = *settings.ipv6_prefix.get_ref();
    if !(16..=128).contains(&ipv6_prefix) {
        return Err(SettingError::at(
            &settings.ipv6_prefix,
            "`ipv6_prefix` must be between 16 and 128",
        ));
    }
    let edges: Ranges = match &settings.cloudflare_ranges {
        None => CLOUDFLARE.parse().expect("the built-in ranges are valid"),
        Some(path) => {
            let mistake =
                |why: &str| SettingError::at(path, format!("{}: {why}", path.get_ref().display()));
            let edges: Ranges = String::from_utf8_lossy(&read_file(path, environment)?)
                .parse()
                .map_err(|why: String| mistake(&why))?;
            if edges.is_empty() {
                return Err(mistake("the file lists no range"));
            }
            edges
        }
    };
    let trusted = settings.trusted_proxies.0;
    let networks = trusted.iter().filter_map(|proxy| match proxy {
        TrustedProxy::Network(network) => Some(*network),
        _ => None,
    });
    let loopback = ["127.0.0.0/8", "::1"].map(|range| range.parse().expect("a range"));
    let protected = networks
        .clone()
        .chain(settings.allow.0.iter().copied())
        .chain(edges.networks())
        .chain(loopback);
    Ok(Clients {
        protected: protected.collect(),
        proxies: networks.collect(),
        trust_unix: trusted.contains(&TrustedProxy::Unix),
        cloudflare: trusted.contains(&TrustedProxy::Cloudflare).then_some(edges),
        allow: settings.allow.0.into_iter().collect(),
        ipv6_prefix,
    })
}

fn suspended_message(Settings { accounts, mail, .. }: &Settings) -> Result<String, SettingError> {
    let contact = accounts.contact.clone().or_else(|| mail.as_ref().map(Sender::contact));
    match (&accounts.suspended_message, contact) {
        (Some(message), Some(contact)) => Ok(message.get_ref().replace("{contact}", &contact)),
        (Some(message), None) if message.get_ref().contains("{contact}") => {
            Err(SettingError::at(message, "nothing says what {contact} is\nset `accounts.contact`"))
        }
        (Some(message), None) => Ok(message.get_ref().clone()),
        (None, contact) => {
            let contact = contact.as_deref().unwrap_or("the operator of this API");
            Ok(format!("This account is suspended. Contact {contact}."))
        }
    }
}

fn responder(
    settings: settings::Response,
    suspended: String,
    contact: Option<String>,
    rules: &[Rule],
) -> Result<Responder, SettingError> {
    let styles = &settings.headers.get_ref().0;
    if styles.contains(&HeaderStyle::XRateLimit) && styles.contains(&HeaderStyle::XRateLimitEpoch) {
        let text = "`x-ratelimit` and `x-ratelimit-epoch` write the same headers\nkeep one of them";
        return Err(SettingError::at(&settings.headers, text));
    }
    let quota = QuotaHeaders::new(styles.clone(), rules);
    Ok(Responder {
        cors: Cors { origins: settings.cors_origins.0, exposed: quota.exposed() },
        quota,
        quota_on_public: settings.headers_on_public,
        body: settings.body,
        message: settings.message,
        suspended,
        contact,
    })
}
