//! Settings that are valid but cannot do what they say.

mod coverage;
mod tiers;
mod units;

use ipnet::IpNet;

use self::coverage::{covered, covered_pattern};
pub(super) use self::units::ambiguous_units;
use super::{SettingError, settings};
use crate::{
    identity::{Auth, Clients, Ranges},
    rules::{KeyPart, Mode, Rule, When},
};

pub(super) fn warnings(
    written: &[settings::Rule],
    rules: &[Rule],
    auth: &Auth,
) -> Vec<SettingError> {
    let mut found = Vec::new();
    for (index, rule) in rules.iter().enumerate().filter(|(_, rule)| rule.mode != Mode::Off) {
        let (earlier, written) = (&rules[..index], &written[index]);
        if let Some(text) = hidden(earlier, rule).or_else(|| without_users(rule, auth)) {
            found.push(SettingError::at(&written.name, text));
            continue;
        }
        found.extend(free_host(rules, rule).map(|text| SettingError::at(&written.name, text)));
        if let Some(key) = &written.key {
            found.extend(free_key(rules, index, auth).map(|text| SettingError::at(key, text)));
        }
        if let Some(limit) = &written.limit {
            found.extend(
                tiers::idle(earlier, rule).into_iter().map(|text| SettingError::at(limit, text)),
            );
        }
    }
    found
}

fn stops(rule: &Rule) -> bool {
    !rule.continues && rule.mode != Mode::Off
}

/// If the earlier rules leave `rule` nothing between them, one of them.
pub(crate) fn hidden_by<'a>(earlier: &'a [Rule], rule: &Rule) -> Option<&'a Rule> {
    covered(&earlier.iter().filter(|other| stops(other)).collect::<Vec<_>>(), rule)
}

fn hidden(earlier: &[Rule], rule: &Rule) -> Option<String> {
    let name = &rule.name;
    let stoppers: Vec<_> = earlier.iter().filter(|other| stops(other)).collect();
    let (what, culprit) = match hidden_by(earlier, rule) {
        Some(culprit) => (format!("rule `{name}`"), culprit),
        None if rule.patterns.len() == 1 => return None,
        None => rule.patterns.iter().find_map(|pattern| {
            let culprit = covered_pattern(&stoppers, rule, pattern)?;
            Some((format!("`{pattern}` in rule `{name}`"), culprit))
        })?,
    };
    let other = &culprit.name;
    let advice = if culprit.is_exempt() {
        String::new()
    } else {
        format!(", or give `{other}` continue = true")
    };
    Some(format!(
        "{what} can never match: `{other}` takes its requests first\nmove it above `{other}`{advice}"
    ))
}

fn without_users(rule: &Rule, auth: &Auth) -> Option<String> {
    let effect = if auth.is_configured() {
        return None;
    } else if rule.when == Some(When::Authenticated) {
        "can never match"
    } else if rule.key.contains(&KeyPart::User) {
        "counts by address"
    } else {
        return None;
    };
    Some(format!(
        "rule `{}` {effect}: nobody can be authenticated\nadd [auth.jwt], [auth.api_keys], [auth.proxy] or [auth.vouch]",
        rule.name
    ))
}

/// Whether a client can give this part of the rule's key any value that it likes.
fn is_free(part: &KeyPart, rule: &Rule, auth: &Auth) -> bool {
    match part {
        KeyPart::Ip | KeyPart::User | KeyPart::Global => false,
        KeyPart::Header(name) if rule.when == Some(When::Authenticated) => {
            auth.proxy_header.as_ref() != Some(name)
                && auth.api_keys.as_ref().is_none_or(|keys| keys.header != name)
        }
        KeyPart::Header(_) | KeyPart::Path(_) | KeyPart::Query(_) | KeyPart::Body(_) => true,
    }
}

fn free_key(rules: &[Rule], index: usize, auth: &Auth) -> Option<String> {
    let rule = &rules[index];
    let part = rule.key.iter().find(|part| is_free(part, rule, auth) && !rule.is_exempt())?;
    let is_ceiling = |other: &Rule| {
        other.mode <= rule.mode
            && !other.limits.is_empty()
            && other.key.iter().any(|part| *part != KeyPart::Global)
            && !other.key.iter().any(|part| is_free(part, other, auth))
    };
    // What an earlier rule stops never gets here. A charge is all or nothing, so a ceiling that
    // comes later serves too.
    let above = rules[..index].iter().filter(|other| stops(other) || is_ceiling(other));
    let below = rules[index + 1..].iter().filter(|other| rule.continues && is_ceiling(other));
    covered(&above.chain(below).collect::<Vec<_>>(), rule).is_none().then(|| {
        format!(
            "a client can invent values of `{part}`, and each gets a fresh counter in rule `{}`\nput a rule with the same `match`, key = \"ip\" or \"user\", and continue = true above it",
            rule.name
        )
    })
}

/// An exemption covers the other hosts too: it says that they are meant to be free.
fn free_host(rules: &[Rule], rule: &Rule) -> Option<String> {
    if rule.hosts.is_empty() || rule.is_exempt() {
        return None;
    }
    let for_any_host: Vec<_> =
        rules.iter().filter(|other| other.hosts.is_empty() && other.mode <= rule.mode).collect();
    covered(&for_any_host, &Rule { hosts: Vec::new(), ..rule.clone() }).is_none().then(|| {
        format!(
            "a client can send another `Host`, and escape rule `{}`\nput a rule with the same `match` and no `host` below it",
            rule.name
        )
    })
}

/// An allow list or a list of proxies that takes in the whole internet.
pub(super) fn address_lists(clients: &Clients) -> impl Iterator<Item = SettingError> {
    [
        ("allow", &clients.allow, "none of them is ever limited"),
        ("trusted_proxies", &clients.proxies, "any client can choose the address that it counts under"),
    ]
    .into_iter()
    .filter_map(|(key, ranges, effect)| {
        Some(SettingError::nowhere(format!(
            "`clients.{key}` covers every {} address: {effect}\nlist only addresses that you control",
            whole_families(ranges)?
        )))
    })
}

fn whole_families(ranges: &Ranges) -> Option<&'static str> {
    let has = |all: &str| {
        let all: IpNet = all.parse().expect("a range");
        ranges.networks().any(|network| network.0.contains(&all))
    };
    // Every public IPv6 address lies in 2000::/3.
    match (has("0.0.0.0/0"), has("2000::/3")) {
        (true, true) => Some("IPv4 and IPv6"),
        (true, false) => Some("IPv4"),
        (false, true) => Some("IPv6"),
        (false, false) => None,
    }
}
