//! Where the origin is, and whom to trust there.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use tokio_rustls::{
    TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, crypto::aws_lc_rs::default_provider, pki_types::ServerName,
    },
};

use crate::{
    config::{Upstream, UpstreamAddress},
    net::tls::certificates,
};

#[derive(Clone)]
pub struct Endpoint {
    pub url: Upstream,
    pub(super) tls: Option<(TlsConnector, ServerName<'static>)>,
    authorities: Arc<RootCertStore>,
}

/// Connections to the one can serve the other.
impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.url == other.url && self.authorities.roots == other.authorities.roots
    }
}

impl Endpoint {
    /// `trusted` is a PEM file of authorities, in place of the system's.
    pub fn new(url: Upstream, trusted: Option<&Path>) -> anyhow::Result<Self> {
        let mut authorities = RootCertStore::empty();
        let (UpstreamAddress::Tcp { host, .. }, true) = (&url.address, url.tls) else {
            return Ok(Self { url, tls: None, authorities: authorities.into() });
        };
        let name = ServerName::try_from(host.clone())
            .with_context(|| format!("`{host}` cannot be a TLS server name"))?;
        authorities.add_parsable_certificates(match trusted {
            Some(path) => certificates(path)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        ensure!(
            !authorities.is_empty(),
            "no certificate authority is known: install ca-certificates, or set `proxy.upstream_ca`"
        );
        let authorities = Arc::new(authorities);
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(authorities.clone())
            .with_no_client_auth();
        Ok(Self { url, tls: Some((Arc::new(config).into(), name)), authorities })
    }
}
