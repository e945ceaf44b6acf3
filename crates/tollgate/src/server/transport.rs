//! The proxy's settings, with the TLS files of both sides loaded.

use anyhow::Context;
use tokio_rustls::TlsAcceptor;
use tollgate_limiter::PolicyFile;

use super::tls_files::TlsFiles;
use crate::{
    config::{ProxySettings, ServerConfig},
    net::tls,
    upstream::Endpoint,
};

#[derive(Clone)]
pub struct Transport {
    pub settings: ProxySettings,
    pub tls: Option<TlsAcceptor>,
    /// `None` if there is no proxy listener.
    pub upstream: Option<Endpoint>,
    pub files: TlsFiles,
}

impl Transport {
    pub fn new(config: &ServerConfig, file: &PolicyFile) -> anyhow::Result<Self> {
        let settings = config.proxy.clone();
        if !config.has_proxy() {
            return Ok(Self { settings, tls: None, upstream: None, files: TlsFiles::default() });
        }
        let url = settings.upstream.clone().context(
            "there is no API to forward to: set `proxy.upstream`, or give --upstream or --decision",
        )?;
        let [chain, key, authorities] =
            [&settings.tls_cert, &settings.tls_key, &settings.upstream_ca]
                .map(|path| path.as_ref().map(|path| file.resolve(path.get_ref())));
        let files = TlsFiles::of([&chain, &key, &authorities].into_iter().flatten());
        let tls = chain.zip(key).map(|(chain, key)| tls::acceptor(&chain, &key)).transpose()?;
        Ok(Self {
            tls,
            upstream: Some(Endpoint::new(url, authorities.as_deref())?),
            settings,
            files,
        })
    }
}
