//! Checking `[clients]`.

use crate::{
    InvalidValue,
    config::{Environment, SettingError, TrustedProxy, checks::read_file, settings},
    identity::{CLOUDFLARE, Clients, FOREIGN_WORKERS, Network, Ranges},
};

pub(super) fn compile(
    settings: settings::Clients,
    bans_private: bool,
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
            let error =
                |why: &str| SettingError::at(path, format!("{}: {why}", path.get_ref().display()));
            let edges: Ranges = String::from_utf8_lossy(&read_file(path, environment)?)
                .parse()
                .map_err(|why: InvalidValue| error(&why.to_string()))?;
            if edges.is_empty() {
                return Err(error("the file lists no range"));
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
        .chain([Network(FOREIGN_WORKERS.into())])
        .chain(loopback);
    Ok(Clients {
        protected: protected.collect(),
        proxies: networks.collect(),
        trust_unix: trusted.contains(&TrustedProxy::Unix),
        cloudflare: trusted.contains(&TrustedProxy::Cloudflare).then_some(edges),
        worker_zones: settings.cloudflare_workers.0,
        allow: settings.allow.0.into_iter().collect(),
        bans_private,
        ipv6_prefix,
    })
}
