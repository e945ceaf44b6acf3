//! One client connection, from its handshake to its end.

use std::{
    cell::{Cell, RefCell},
    convert::Infallible,
    future::poll_fn,
    io,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use bytes::Bytes;
use futures_util::TryFutureExt;
use http::{HeaderValue, Request, Response, StatusCode, header};
use hyper::{
    body::{Body, Incoming},
    server::conn::{http1, http2},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::rt::TokioIo;
use tollgate_core::Peer;
use tollgate_limiter::ConcurrencyPermits;

use super::{
    BUFFER_SIZE, InFlight, ListenerKind, MAX_HEADERS, SameThread, Socket, Worker,
    acceptor::{Accepted, ConnectionSlot},
    activity::{Activity, SocketActivity},
    client_stream::ClientStream,
    tls::ALPN_HTTP2,
};
use crate::telemetry::{TrafficEvent, request_log};

const MAX_HTTP2_STREAMS: u32 = 128;

type Failure = Box<dyn std::error::Error>;

pub struct Connection {
    pub worker: Rc<Worker>,
    pub peer: Peer,
    /// The peer as it goes in `X-Forwarded-For`; `None` on a Unix socket.
    pub peer_text: Option<HeaderValue>,
    pub is_tls: bool,
    pub socket_activity: Arc<SocketActivity>,
    /// Given up when the socket closes, which may be before its last request is dropped.
    pub(super) connection_slot: RefCell<Option<ConnectionSlot>>,
    /// Bytes of bodies that its requests hold outside the worker's budget.
    pub held_for_free: Cell<usize>,
    pub activity: Activity,
    /// One of its requests has logged in a connection to the origin, or has tried to.
    pub has_login: Cell<bool>,
    /// The client's and the origin's ends of a WebSocket that has been agreed.
    pub upgrade: Cell<Option<(OnUpgrade, OnUpgrade)>>,
    /// Whose WebSocket it is, so that a ban can end it.
    pub tunnel_client: Cell<Option<std::net::IpAddr>>,
    /// A WebSocket is in flight until it closes.
    pub tunnel_permits: Cell<Option<ConcurrencyPermits>>,
}

/// Gives each of a connection's requests to `answer`.
pub fn serve<F, B>(
    worker: &Rc<Worker>,
    Accepted { socket, peer, kind, connection_slot }: Accepted,
    answer: impl Fn(InFlight, Request<Incoming>) -> F + 'static,
) where
    F: Future<Output = Result<Response<B>, Infallible>> + 'static,
    B: Body<Data = Bytes, Error = io::Error> + 'static,
{
    let peer_text = match peer {
        Peer::Ip(address) => address.to_string().try_into().ok(),
        Peer::Unix => None,
    };
    let acceptor = worker.config().tls.clone().filter(|_| kind == ListenerKind::Proxy);
    let connection = Rc::new(Connection {
        worker: worker.clone(),
        peer,
        peer_text,
        is_tls: acceptor.is_some(),
        socket_activity: Arc::default(),
        connection_slot: Some(connection_slot).into(),
        held_for_free: Cell::new(0),
        activity: Activity::default(),
        has_login: Cell::new(false),
        upgrade: Cell::new(None),
        tunnel_client: Cell::new(None),
        tunnel_permits: Cell::new(None),
    });
    let open = Open(connection.clone());
    let task = tokio::task::spawn_local(async move {
        if let Err(why) = open.0.clone().run(socket, acceptor, answer).await {
            tracing::debug!(?peer, "connection ended: {why}");
        }
    });
    worker.watchdog.watch(&connection, task.abort_handle());
}

/// Frees the connection's slot with the connection's task, however that ends.
struct Open(Rc<Connection>);

impl Drop for Open {
    fn drop(&mut self) {
        self.0.connection_slot.take();
        self.0.tunnel_permits.take();
    }
}

impl Connection {
    async fn run<F, B>(
        self: Rc<Self>,
        socket: socket2::Socket,
        acceptor: Option<tokio_rustls::TlsAcceptor>,
        answer: impl Fn(InFlight, Request<Incoming>) -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<Response<B>, Infallible>> + 'static,
        B: Body<Data = Bytes, Error = io::Error> + 'static,
    {
        self.activity.waker.set(Some(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await));
        let Some((stream, is_http2)) =
            self.unless_finished(self.handshake(socket, acceptor)).await.transpose()?
        else {
            return Ok(());
        };
        self.activity.is_http2.set(is_http2);
        let max_header_size = self.worker.config().settings.max_header_size.get_ref().0;
        let this = self.clone();
        let service = service_fn(move |request| {
            let worker = this.worker.clone();
            answer(InFlight::new(this.clone()), request).map_ok(move |mut response| {
                let is_upgrade = response.status() == StatusCode::SWITCHING_PROTOCOLS;
                if !is_http2 && !is_upgrade && worker.watchdog.note_response() {
                    response
                        .headers_mut()
                        .insert(header::CONNECTION, HeaderValue::from_static("close"));
                }
                response
            })
        });
        let io = TokioIo::new(stream);
        if is_http2 {
            let mut http = http2::Builder::new(SameThread);
            http.max_concurrent_streams(MAX_HTTP2_STREAMS)
                .max_header_list_size(max_header_size as u32);
            let serving = Box::pin(http.serve_connection(io, service));
            return Ok(self
                .drive(pin!(serving), |serving| serving.get_mut().as_mut().graceful_shutdown())
                .await?);
        }
        let mut http = http1::Builder::new();
        http.half_close(true).max_header_size(max_header_size).header_read_timeout(None);
        http.max_headers(MAX_HEADERS).max_buf_size(BUFFER_SIZE.max(max_header_size));
        let serving = pin!(http.serve_connection(io, service).with_upgrades());
        let served = self.drive(serving, |serving| serving.graceful_shutdown()).await;
        served.inspect_err(|why| self.note_unparsed(why))?;
        match self.upgrade.take() {
            Some(ends) => Box::pin(self.tunnel(ends)).await,
            None => Ok(()),
        }
    }

    /// hyper answers a head that it cannot parse by itself, and no front end sees the request.
    fn note_unparsed(&self, why: &hyper::Error) {
        if why.is_parse() {
            self.worker.telemetry.count(TrafficEvent::Invalid);
            request_log::unparsed(&self.worker.config().engine, self.peer, &why.to_string());
        }
    }

    async fn handshake(
        &self,
        socket: socket2::Socket,
        acceptor: Option<tokio_rustls::TlsAcceptor>,
    ) -> Result<(ClientStream, bool), Failure> {
        let socket = Socket::accepted(socket, self.peer)?;
        if let Some(acceptor) = acceptor {
            let secured = Box::pin(acceptor.accept(socket)).await?;
            let is_http2 = secured.get_ref().1.alpn_protocol() == Some(ALPN_HTTP2);
            return Ok((
                ClientStream::new(Socket::tls(secured), self.socket_activity.clone()),
                is_http2,
            ));
        }
        let mut stream = ClientStream::new(socket, self.socket_activity.clone());
        let is_http2 = stream.starts_as_http2().await?;
        Ok((stream, is_http2))
    }

    /// A connection that has yet to speak when the gateway stops gets a moment to.
    async fn unless_finished<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let finished = async {
            poll_fn(
                |_| if self.activity.should_finish() { Poll::Ready(()) } else { Poll::Pending },
            )
            .await;
            tokio::time::sleep(Duration::from_millis(500)).await;
        };
        tokio::select! { biased; done = work => Some(done), () = finished => None }
    }

    /// Polls hyper's connection, and tells it once when it should finish.
    async fn drive<F: Future>(
        &self,
        mut serving: Pin<&mut F>,
        finish: fn(Pin<&mut F>),
    ) -> F::Output {
        let mut finish = Some(finish);
        poll_fn(|cx| {
            // A request that has already arrived is taken in first.
            let polled = serving.as_mut().poll(cx);
            if polled.is_pending()
                && self.activity.should_finish()
                && let Some(finish) = finish.take()
            {
                finish(serving.as_mut());
                return serving.as_mut().poll(cx);
            }
            polled
        })
        .await
    }

    async fn tunnel(&self, (client, origin): (OnUpgrade, OnUpgrade)) -> Result<(), Failure> {
        self.activity.is_tunnel.set(true);
        let (mut client, mut origin) = (TokioIo::new(client.await?), TokioIo::new(origin.await?));
        tokio::io::copy_bidirectional(&mut client, &mut origin).await?;
        Ok(())
    }
}
