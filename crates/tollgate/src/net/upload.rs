//! A request's body on its way to the origin: timed, guarded, and held back where a decision needs it.

use std::{
    cell::Cell,
    future::poll_fn,
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::request::Parts;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout};
use tollgate_core::{BadRequest, identity::Client, normalize::FormGuard};
use tollgate_limiter::BodySource;

use super::{Fault, InFlight, Stall, body_budget::Reservation};

/// A refused request's body is read if it is small and this quick, to keep the connection open.
const DISCARD_TIMEOUT: Duration = Duration::from_millis(100);

/// `None` for a request without a body.
#[derive(Default)]
pub struct Upload(Option<Box<Streaming>>);

struct Streaming {
    source: Incoming,
    has_ended: bool,
    held: BytesMut,
    client: Client,
    /// What pays for `held`.
    reservation: Option<Reservation>,
    guard: Option<Box<FormGuard>>,
    stall: Stall,
    /// How long decisions have waited for it.
    waited: Duration,
    progress: Rc<UploadProgress>,
    in_flight: InFlight,
}

/// What whoever waits for the response can see of the upload.
#[derive(Default)]
pub struct UploadProgress {
    /// Since when the origin has had all that there is to give. `None` while the client is awaited.
    pub origins_turn: Cell<Option<Instant>>,
    pub fault: Cell<Option<Fault>>,
}

impl Upload {
    pub fn new(source: Incoming, in_flight: &InFlight, client: &Client) -> Self {
        Self((!source.is_end_stream()).then(|| {
            let config = in_flight.connection.worker.config();
            Box::new(Streaming {
                source,
                has_ended: false,
                held: BytesMut::new(),
                client: *client,
                waited: Duration::ZERO,
                reservation: None,
                guard: None,
                stall: Stall::new(config.settings.body_timeout.duration()),
                progress: Rc::new(UploadProgress {
                    origins_turn: Some(Instant::now()).into(),
                    fault: None.into(),
                }),
                in_flight: InFlight::new(in_flight.connection.clone()),
            })
        }))
    }

    pub fn progress(&self) -> Option<Rc<UploadProgress>> {
        self.0.as_ref().map(|body| body.progress.clone())
    }

    pub fn waited(&self) -> Duration {
        self.0.as_ref().map_or(Duration::ZERO, |body| body.waited)
    }

    /// For a body that goes no further, and that no decision will wait for.
    pub fn take_held(&mut self) -> BytesMut {
        let Some(body) = &mut self.0 else { return BytesMut::new() };
        body.waited = Duration::ZERO;
        std::mem::take(&mut body.held)
    }

    /// Reads the rest if it is small, and says whether the whole body has been read.
    pub async fn discard(&mut self, head: &Parts) -> bool {
        let is_small = self.is_small(&head.headers);
        let Some(body) = &mut self.0 else { return true };
        if is_small {
            body.guard = None;
            let read_all =
                async { while let Some(Ok(_)) = poll_fn(|cx| body.poll_source(cx)).await {} };
            let _ = timeout(DISCARD_TIMEOUT, read_all).await;
        }
        body.is_read()
    }
}

impl BodySource for Upload {
    type Error = Fault;

    fn unread(&self) -> Option<u64> {
        self.0.as_ref().map_or(Some(0), |body| body.source.size_hint().exact())
    }

    fn held(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |body| &body.held)
    }

    /// What is held comes out of the client's share of the worker's budget.
    async fn hold(&mut self, length: usize, patience: Duration) -> Result<(), Fault> {
        let Some(body) = &mut self.0 else { return Ok(()) };
        let (connection, start) = (body.in_flight.connection.clone(), Instant::now());
        let client = connection.worker.config().engine.policy().clients().key(body.client.address);
        let reading = async {
            while body.held.len() <= length
                && let Some(frame) = poll_fn(|cx| body.poll_source(cx)).await
            {
                let Ok(data) = frame?.into_data() else { continue };
                let reserve = || Reservation::new(connection.clone(), client.clone());
                if !body.reservation.get_or_insert_with(reserve).extend(data.len()) {
                    return Err(Fault::Busy);
                }
                body.held.extend_from_slice(&data);
            }
            Ok(())
        };
        let held = timeout(patience, reading).await.unwrap_or(Err(BadRequest::SlowBody.into()));
        body.waited += start.elapsed();
        held
    }

    fn set_guard(&mut self, guard: Option<Box<FormGuard>>) {
        if let Some(body) = &mut self.0 {
            body.guard = guard;
        }
    }
}

impl Streaming {
    fn is_read(&self) -> bool {
        self.has_ended || self.source.is_end_stream()
    }

    fn poll_source(&mut self, cx: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Fault>>> {
        if self.is_read() {
            return Poll::Ready(None);
        }
        let polled = Pin::new(&mut self.source).poll_frame(cx);
        self.progress.origins_turn.set(polled.is_ready().then(Instant::now));
        let frame = match ready!(self.stall.watch(cx, polled)) {
            Err(_) => Err(BadRequest::SlowBody.into()),
            Ok(Some(Err(_))) => Err(BadRequest::BrokenBody.into()),
            Ok(Some(Ok(frame))) => match self.guard.as_mut().zip(frame.data_ref()) {
                Some((guard, data)) => guard.check(data).map(|()| frame).map_err(Fault::from),
                None => Ok(frame),
            },
            Ok(None) => {
                self.has_ended = true;
                return Poll::Ready(None);
            }
        };
        Poll::Ready(Some(frame))
    }
}

impl Drop for Streaming {
    fn drop(&mut self) {
        if !self.is_read() {
            self.in_flight.connection.socket_activity.note_left_unread();
        }
    }
}

impl Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(body) = &mut self.0 else { return Poll::Ready(None) };
        if !body.held.is_empty() {
            body.reservation = None;
            return Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut body.held).freeze()))));
        }
        body.poll_source(cx).map_err(|fault| {
            body.progress.fault.set(Some(fault));
            io::ErrorKind::ConnectionAborted.into()
        })
    }

    fn is_end_stream(&self) -> bool {
        self.0.as_ref().is_none_or(|body| body.held.is_empty() && body.is_read())
    }

    fn size_hint(&self) -> SizeHint {
        let Some(body) = &self.0 else { return SizeHint::with_exact(0) };
        let left = if body.has_ended { Some(0) } else { body.source.size_hint().exact() };
        left.map_or_else(SizeHint::default, |left| {
            SizeHint::with_exact(left + body.held.len() as u64)
        })
    }
}
