//! The upstream and the TLS settings of both sides, loaded from the files that a policy names.

use std::{path::Path, sync::Arc};

use anyhow::{Context, ensure};
use tokio_rustls::{
    TlsAcceptor, TlsConnector,
    rustls::{
        ClientConfig, RootCertStore, ServerConfig,
        crypto::aws_lc_rs::{Ticketer, default_provider},
        pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject},
    },
};
use tollgate_core::{
    Policy,
    config::{Upstream, UpstreamAddress},
};
use tollgate_limiter::PolicyFile;

pub(super) const ALPN_HTTP2: &[u8] = b"h2";
pub(super) const ALPN_HTTP1: &[u8] = b"http/1.1";

#[derive(Clone)]
pub struct Transport {
    pub(super) acceptor: Option<TlsAcceptor>,
    pub(super) connector: Option<(TlsConnector, ServerName<'static>)>,
    /// `None` if there is no proxy listener.
    upstream: Option<Upstream>,
}

impl Transport {
    pub fn new(policy: &Policy, file: &PolicyFile) -> anyhow::Result<Self> {
        if !policy.has_proxy() {
            return Ok(Self { acceptor: None, connector: None, upstream: None });
        }
        let settings = &policy.proxy;
        let upstream = settings.upstream.clone().context(
            "there is no API to forward to: set `proxy.upstream`, or give --upstream or --decision",
        )?;
        let acceptor = match (&settings.tls_cert, &settings.tls_key) {
            (Some(chain), Some(key)) => {
                Some(acceptor(&file.resolve(chain.get_ref()), &file.resolve(key.get_ref()))?)
            }
            _ => None,
        };
        let connector = match &upstream.address {
            UpstreamAddress::Tcp { host, .. } if upstream.tls => {
                let authorities =
                    settings.upstream_ca.as_ref().map(|path| file.resolve(path.get_ref()));
                let name = ServerName::try_from(host.clone())
                    .with_context(|| format!("`{host}` cannot be a TLS server name"))?;
                Some((connector(authorities.as_deref())?, name))
            }
            _ => None,
        };
        Ok(Self { acceptor, connector, upstream: Some(upstream) })
    }

    pub fn serves_tls(&self) -> bool {
        self.acceptor.is_some()
    }

    pub(super) fn upstream(&self) -> &Upstream {
        self.upstream.as_ref().expect("a proxy listener is never left without an upstream")
    }
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates =
        read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}

fn acceptor(chain: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let private_key = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a private key from {}", key.display()))?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(chain)?, private_key)
        .with_context(|| {
            format!("{} and {} are not a usable pair", chain.display(), key.display())
        })?;
    config.alpn_protocols = vec![ALPN_HTTP2.into(), ALPN_HTTP1.into()];
    // Without tickets, only the last few hundred sessions can be resumed.
    config.ticketer = Ticketer::new()?;
    Ok(Arc::new(config).into())
}

fn connector(authorities: Option<&Path>) -> anyhow::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match authorities {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    });
    ensure!(
        !roots.is_empty(),
        "no certificate authority is known: install ca-certificates, or set `proxy.upstream_ca`"
    );
    let config = ClientConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?;
    Ok(Arc::new(config.with_root_certificates(roots).with_no_client_auth()).into())
}
