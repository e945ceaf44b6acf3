//! An origin that a test plays by hand, so that the order of events never rests on timing.

use std::{
    io::{BufRead, BufReader, ErrorKind, Read, Write},
    net::TcpListener,
};

use http::{Request, Response, Version};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::runtime::{Builder, Runtime};

use crate::support::{
    PATIENCE,
    client::{Call, Wire},
    eventually,
    gateway::{Gateway, Launch},
};

pub const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok";

/// `settings` go under `[proxy]`. With one worker there is one pool of upstream connections.
pub fn launch(settings: &str, upstream: &str) -> Launch {
    let rules = r#"
        [[rule]]
        name = "once"
        match = "/once"
        limit = "1/h"

        [[rule]]
        name = "standard"
        limit = "1000/h"
    "#;
    Launch::new(&format!("[proxy]\nworkers = 1\n{settings}\n{rules}"), upstream)
}

/// Bytes in which a lost, repeated or swapped piece shows.
pub fn megabytes(count: u32) -> Vec<u8> {
    (0..count << 18).flat_map(u32::to_le_bytes).collect()
}

/// An origin that calls `connected` for each connection, and answers its requests with the result.
/// Gives its port, and serves until dropped.
pub fn serve<A>(
    address: &str,
    version: Version,
    connected: impl Fn() -> A + Send + 'static,
) -> (u16, Runtime)
where
    A: Fn(Request<Incoming>) -> Response<axum::body::Body> + Send + 'static,
{
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind(address)).unwrap();
    let port = listener.local_addr().unwrap().port();
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (io, answer) = (TokioIo::new(stream), connected());
            let service = service_fn(move |request| {
                std::future::ready(Ok::<_, http::Error>(answer(request)))
            });
            if version == Version::HTTP_2 {
                tokio::spawn(
                    http2::Builder::new(TokioExecutor::new()).serve_connection(io, service),
                );
            } else {
                tokio::spawn(http1::Builder::new().serve_connection(io, service));
            }
        }
    });
    (port, runtime)
}

/// A gateway before an origin on this port, which speaks this version.
pub fn gateway_for(port: u16, version: Version, settings: &str) -> Gateway {
    let settings = format!("upstream_http2 = {}\n{settings}", version == Version::HTTP_2);
    launch(&settings, &format!("http://127.0.0.1:{port}")).start()
}

pub fn http2_client() -> reqwest::blocking::Client {
    let client = reqwest::blocking::Client::builder().no_proxy().timeout(PATIENCE);
    client.http2_prior_knowledge().build().unwrap()
}

pub struct Puppet(TcpListener);

impl Puppet {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn behind_gateway(settings: &str) -> (Self, Gateway) {
        let origin = Self::start();
        let gateway = launch(settings, &origin.url("http")).start();
        (origin, gateway)
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.0.local_addr().unwrap())
    }

    #[track_caller]
    pub fn accept(&self) -> Wire {
        let (stream, _) = eventually("a connection to the origin", || self.0.accept().ok());
        stream.set_nonblocking(false).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.set_write_timeout(Some(PATIENCE)).unwrap();
        Wire(BufReader::new(stream))
    }

    pub fn has_caller(&self) -> bool {
        self.0.accept().is_ok()
    }

    /// Both ends of a request whose head has reached the origin: the client's, then the origin's.
    #[track_caller]
    pub fn receive(&self, gateway: &Gateway, call: &Call) -> (Wire, Wire) {
        let mut client = Wire::connect(gateway.address);
        client.put(call.bytes());
        let mut served = self.accept();
        served.request_head();
        (client, served)
    }
}

pub trait ByHand {
    fn put(&mut self, bytes: impl AsRef<[u8]>);
    fn put_chunk(&mut self, text: &str);
    fn take_bytes(&mut self, count: usize) -> Vec<u8>;
    /// In lower case.
    fn request_head(&mut self) -> String;
    /// What arrives before the other end closes. Panics if it never does.
    fn until_closed(&mut self) -> String;
}

impl<S: Read + Write> ByHand for Wire<S> {
    #[track_caller]
    fn put(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    #[track_caller]
    fn put_chunk(&mut self, text: &str) {
        self.put(format!("{:x}\r\n{text}\r\n", text.len()));
    }

    #[track_caller]
    fn take_bytes(&mut self, count: usize) -> Vec<u8> {
        let mut bytes = vec![0; count];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }

    #[track_caller]
    fn request_head(&mut self) -> String {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(self.0.read_line(&mut head).unwrap(), 0, "closed after {head:?}");
        }
        head.to_ascii_lowercase()
    }

    #[track_caller]
    fn until_closed(&mut self) -> String {
        let mut rest = Vec::new();
        if let Err(why) = self.0.read_to_end(&mut rest) {
            assert_eq!(why.kind(), ErrorKind::ConnectionReset, "the connection stays open");
        }
        String::from_utf8_lossy(&rest).into_owned()
    }
}

/// An open WebSocket: the client's end, then the origin's.
pub fn websocket(origin: &Puppet, gateway: &Gateway) -> (Wire, Wire) {
    let mut client = Wire::connect(gateway.address);
    client.put(
        "GET /chat HTTP/1.1\r\nHost: api.example\r\nConnection: keep-alive, Upgrade\r\n\
         Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\
         Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n",
    );
    let mut served = origin.accept();
    let head = served.request_head();
    for line in ["connection: upgrade", "upgrade: websocket", "sec-websocket-key: "] {
        assert!(head.contains(line), "no {line} in {head}");
    }
    served.put(
        "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\
         Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n",
    );
    let answer = client.read_head().unwrap();
    assert_eq!((answer.status, answer.header("upgrade")), (101, Some("websocket")));
    assert_eq!(answer.header("sec-websocket-accept"), Some("s3pPLMBiTxaQ9kYGzzhZRbK+xOo="));
    (client, served)
}
