//! What servers leave in a request's extensions.

use std::net::SocketAddr;

use http::{Uri, request::Parts};
use tollgate_core::Peer;

pub(super) fn peer(head: &Parts) -> Option<Peer> {
    let extensions = &head.extensions;
    #[cfg(feature = "axum")]
    if let Some(axum::extract::ConnectInfo::<SocketAddr>(address)) = extensions.get() {
        return Some(Peer::Ip(address.ip()));
    }
    #[cfg(feature = "tonic")]
    if let Some(tonic::transport::server::TcpConnectInfo { remote_addr: Some(address), .. }) =
        extensions.get()
    {
        return Some(Peer::Ip(address.ip()));
    }
    let from_address = || extensions.get::<SocketAddr>().map(|address| Peer::Ip(address.ip()));
    extensions.get::<Peer>().copied().or_else(from_address)
}

/// The target as the client sent it. A nested axum router is shown only its own part.
pub(super) fn target(head: &Parts) -> &Uri {
    #[cfg(feature = "axum")]
    if let Some(axum::extract::OriginalUri(uri)) = head.extensions.get() {
        return uri;
    }
    &head.uri
}
