//! `[proxy]`.

use std::{
    num::{NonZeroU32, NonZeroUsize},
    path::PathBuf,
};

use serde::Deserialize;
use tollgate_core::{
    config::{
        Document, List, SettingError, Size,
        settings::{BODY_TIMEOUT, unwritten},
    },
    time::{MINUTE, Period, SECOND},
};
use toml::Spanned;

use super::{Listen, Upstream};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(default, deny_unknown_fields)]
pub struct ProxySettings {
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

impl ProxySettings {
    pub(super) fn check(&self, document: &Document) -> Result<(), SettingError> {
        if let (Some(alone), None) | (None, Some(alone)) = (&self.tls_cert, &self.tls_key)
            && !document.lacks_variable("proxy.tls_cert")
            && !document.lacks_variable("proxy.tls_key")
        {
            return Err(SettingError::at(alone, "TLS needs both `tls_cert` and `tls_key`"));
        }
        if !(1024..=1 << 20).contains(&self.max_header_size.get_ref().0) {
            let text = "`max_header_size` must be between 1 KiB and 1 MiB";
            return Err(SettingError::at(&self.max_header_size, text));
        }
        Ok(())
    }
}

impl Default for ProxySettings {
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
            body_timeout: BODY_TIMEOUT,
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
