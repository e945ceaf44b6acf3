//! Opening a connection to the origin.

use std::time::Duration;

use anyhow::Context;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpStream, UnixStream},
    task::spawn_local,
};

use super::{Pool, UpstreamSender, origin_stream::OriginStream, pool::Http1};
use crate::{
    config::{ProxySettings, UpstreamAddress},
    net::{
        BUFFER_SIZE, Fault, MAX_HEADERS, SameThread, Socket, Upload,
        tls::{ALPN_HTTP1, ALPN_HTTP2},
    },
};

/// Every request shares one HTTP/2 connection, so a dead one must be noticed. gRPC servers hang
/// up on a client that pings more often than this.
const PING_EVERY: Duration = Duration::from_secs(300);

/// The most bytes in a response's head, and in its trailers.
const MAX_RESPONSE_HEAD: usize = BUFFER_SIZE;

pub async fn open(
    pool: &Pool,
    settings: &ProxySettings,
    use_http2: bool,
    is_private: bool,
) -> Result<UpstreamSender, Fault> {
    let endpoint = &pool.endpoint;
    let opening = async {
        match (use_http2, is_private) {
            (false, _) => open_http1(pool).await,
            (true, false) => open_shared_http2(pool).await,
            (true, true) => open_http2(pool).await.map(UpstreamSender::Http2),
        }
    };
    match tokio::time::timeout(settings.connect_timeout.duration(), opening).await {
        Ok(opened) => opened
            .with_context(|| format!("cannot connect to {}", endpoint.url))
            .map_err(Fault::Origin),
        Err(_) => Err(Fault::OriginTimeout("no connection within proxy.connect_timeout")),
    }
}

async fn open_http1(pool: &Pool) -> anyhow::Result<UpstreamSender> {
    let io = TokioIo::new(OriginStream::new(socket(pool, false).await?));
    let mut http = http1::Builder::new();
    http.max_buf_size(BUFFER_SIZE).max_headers(MAX_HEADERS).max_header_size(MAX_RESPONSE_HEAD);
    let (sender, connection) = http.handshake(io).await?;
    let task = spawn_local(connection.with_upgrades()).abort_handle();
    Ok(UpstreamSender::Http1(Http1 { sender, task }))
}

async fn open_shared_http2(pool: &Pool) -> anyhow::Result<UpstreamSender> {
    let _only_one = pool.connecting.lock().await;
    if let Some(opened_meanwhile) = pool.take(true) {
        return Ok(opened_meanwhile);
    }
    let sender = open_http2(pool).await?;
    pool.set_http2(Some(sender.clone()));
    Ok(UpstreamSender::Http2(sender))
}

async fn open_http2(pool: &Pool) -> anyhow::Result<http2::SendRequest<Upload>> {
    let io = TokioIo::new(socket(pool, true).await?);
    let mut http = http2::Builder::new(SameThread);
    http.max_header_list_size(MAX_RESPONSE_HEAD as u32);
    let (sender, connection) =
        http.timer(TokioTimer::new()).keep_alive_interval(PING_EVERY).handshake(io).await?;
    spawn_local(connection);
    Ok(sender)
}

async fn socket(pool: &Pool, use_http2: bool) -> anyhow::Result<Socket> {
    let endpoint = &pool.endpoint;
    let socket = match &endpoint.url.address {
        UpstreamAddress::Unix(path) => Socket::Unix(UnixStream::connect(path).await?),
        UpstreamAddress::Tcp { host, port } => {
            let stream = TcpStream::connect((host.as_str(), *port)).await?;
            stream.set_nodelay(true)?;
            pool.reached.borrow_mut().extend(stream.peer_addr().map(|peer| peer.ip()));
            Socket::Tcp(stream)
        }
    };
    let Some((connector, name)) = &endpoint.tls else { return Ok(socket) };
    let protocol = if use_http2 { ALPN_HTTP2 } else { ALPN_HTTP1 };
    Ok(Socket::tls(connector.with_alpn(vec![protocol.into()]).connect(name.clone(), socket).await?))
}
