//! `[proxy]`, `[admin]` and `[store]` as they are written.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use serde::Deserialize;
use toml::Spanned;

use super::unwritten;
use crate::{
    config::{List, Listen, Secret, Size, StoreUrl, Upstream},
    rules::OnFailure,
    time::{MINUTE, Period, SECOND},
};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Proxy {
    /// Addresses for clients.
    pub listen: List<Listen>,
    /// The API: `http://host:port`, `https://host` or `unix:/path`.
    pub upstream: Option<Upstream>,
    /// Threads that serve requests. One for each core when unset.
    pub workers: Option<NonZeroUsize>,
    /// A PEM certificate chain. With `tls_key`, every listener speaks TLS.
    pub tls_cert: Option<Spanned<PathBuf>>,
    /// The PEM key of `tls_cert`.
    pub tls_key: Option<Spanned<PathBuf>>,
    /// A PEM file of the only authorities trusted for the upstream.
    pub upstream_ca: Option<Spanned<PathBuf>>,
    /// Speak HTTP/2 to the upstream.
    pub upstream_http2: bool,
    /// Forward the client's `Host`, rather than the upstream's name.
    pub preserve_host: bool,
    /// The most open client connections.
    pub max_connections: NonZeroUsize,
    /// The most open connections from one address.
    pub max_connections_per_client: NonZeroU32,
    /// The largest head of a request, from 1 KiB to 1 MiB.
    pub max_header_size: Spanned<Size>,
    /// The time to receive a request's head.
    pub header_timeout: Period,
    /// The time between a connection's requests.
    pub idle_timeout: Period,
    /// A client's longest pause in sending or reading a body.
    pub body_timeout: Period,
    /// The time to connect to the upstream.
    pub connect_timeout: Period,
    /// The time for the upstream's response to start.
    pub response_timeout: Period,
    /// The longest silence in a response or a WebSocket.
    pub stream_timeout: Period,
    /// The life of an unused upstream connection.
    pub upstream_idle_timeout: Period,
    /// The time for requests to finish at shutdown.
    pub drain_timeout: Period,
}

impl Proxy {
    /// For a body that a decision waits on. A trickle is given four times what silence is, and
    /// then its memory goes to others.
    pub fn hold_timeout(&self) -> std::time::Duration {
        4 * self.body_timeout.duration()
    }
}

impl Default for Proxy {
    fn default() -> Self {
        Self {
            listen: List(vec![Listen::loopback(8080)]),
            upstream: None,
            workers: None,
            tls_cert: None,
            tls_key: None,
            upstream_ca: None,
            upstream_http2: false,
            preserve_host: true,
            max_connections: NonZeroUsize::new(50_000).expect("not zero"),
            max_connections_per_client: NonZeroU32::new(1000).expect("not zero"),
            max_header_size: unwritten(Size(32 * 1024)),
            header_timeout: Period(10 * SECOND),
            idle_timeout: Period(75 * SECOND),
            body_timeout: Period(30 * SECOND),
            connect_timeout: Period(5 * SECOND),
            response_timeout: Period(MINUTE),
            stream_timeout: Period(10 * MINUTE),
            // Under the 5 s after which Node and Apache close an idle connection.
            upstream_idle_timeout: Period(4 * SECOND),
            // Under the 30 s that Kubernetes waits before it kills.
            drain_timeout: Period(25 * SECOND),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Admin {
    /// Its address. It has no TLS, so keep it private.
    pub listen: Listen,
}

impl Default for Admin {
    fn default() -> Self {
        Self { listen: Listen::loopback(9090) }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::config::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// `memory`, or a Redis or Valkey URL.
    pub url: StoreUrl,
    /// Outranks a password in the URL.
    pub password: Option<Secret>,
    /// The Sentinels' own password.
    pub sentinel_password: Option<Secret>,
    /// A PEM file of the authorities that `rediss` trusts.
    pub ca: Option<Spanned<PathBuf>>,
    /// What the `ca` file holds.
    #[serde(skip)]
    pub authorities: Option<Vec<u8>>,
    /// Starts every key.
    pub prefix: Spanned<String>,
    /// How long the store has to answer.
    pub timeout: Period,
    /// What rules do while the store is down.
    pub on_failure: OnFailure,
    /// With N, each instance admits 1/N of what was left during an outage.
    pub instances: NonZeroU32,
    /// The cap on counters in memory; at least 64 KiB.
    pub max_memory: Spanned<Size>,
    /// Where counters, bans and the admin token are saved.
    pub state_dir: Option<PathBuf>,
}

impl Default for Store {
    fn default() -> Self {
        Self {
            url: StoreUrl::Memory,
            password: None,
            sentinel_password: None,
            ca: None,
            authorities: None,
            prefix: unwritten("rl".to_owned()),
            timeout: Period(100),
            on_failure: OnFailure::Local,
            instances: NonZeroU32::MIN,
            max_memory: unwritten(Size(256 << 20)),
            state_dir: None,
        }
    }
}
