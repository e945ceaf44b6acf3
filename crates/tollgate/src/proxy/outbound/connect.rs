//! Opening a connection to the origin.

use std::time::Duration;

use anyhow::Context;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpStream, UnixStream},
    task::spawn_local,
};
use tollgate_core::config::UpstreamAddress;

use super::{Sender, pool::Http1};
use crate::proxy::{
    BUFFER_SIZE, Socket, Transport,
    exchange::Fault,
    transport::{ALPN_HTTP1, ALPN_HTTP2},
    worker::{SameThread, Site},
};

/// Every request shares one HTTP/2 connection, so a dead one must be noticed. gRPC servers hang
/// up on a client that pings more often than this.
const PING_EVERY: Duration = Duration::from_secs(300);

pub async fn open(site: &Site, use_http2: bool) -> Result<Sender, Fault> {
    let transport = &site.generation.transport;
    let opening =
        async { if use_http2 { open_http2(site).await } else { open_http1(transport).await } };
    match tokio::time::timeout(site.settings().connect_timeout.duration(), opening).await {
        Ok(opened) => opened
            .with_context(|| format!("cannot connect to {}", transport.upstream()))
            .map_err(Fault::Origin),
        Err(_) => Err(Fault::OriginTimeout("no connection within proxy.connect_timeout")),
    }
}

async fn open_http1(transport: &Transport) -> anyhow::Result<Sender> {
    let io = TokioIo::new(socket(transport, false).await?);
    let (sender, connection) =
        http1::Builder::new().max_buf_size(BUFFER_SIZE).handshake(io).await?;
    let task = spawn_local(connection.with_upgrades()).abort_handle();
    Ok(Sender::Http1(Http1 { sender, task }))
}

async fn open_http2(site: &Site) -> anyhow::Result<Sender> {
    let _only_one = site.pool.connecting.lock().await;
    if let Some(opened_meanwhile) = site.pool.take(true) {
        return Ok(opened_meanwhile);
    }
    let io = TokioIo::new(socket(&site.generation.transport, true).await?);
    let mut http = http2::Builder::new(SameThread);
    let (sender, connection) =
        http.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).handshake(io).await?;
    spawn_local(connection);
    site.pool.set_http2(Some(sender.clone()));
    Ok(Sender::Http2(sender))
}

async fn socket(transport: &Transport, use_http2: bool) -> anyhow::Result<Socket> {
    let socket = match &transport.upstream().address {
        UpstreamAddress::Unix(path) => Socket::Unix(UnixStream::connect(path).await?),
        UpstreamAddress::Tcp { host, port } => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            Socket::Tcp(stream)
        }
    };
    let Some((connector, name)) = &transport.connector else { return Ok(socket) };
    let protocol = if use_http2 { ALPN_HTTP2 } else { ALPN_HTTP1 };
    Ok(Socket::tls(connector.with_alpn(vec![protocol.into()]).connect(name.clone(), socket).await?))
}
