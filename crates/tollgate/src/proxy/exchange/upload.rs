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
use http::{header, request::Parts};
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Instant, timeout};
use tollgate_core::{
    BadRequest,
    config::settings,
    normalize::{FORM_PREVIEW, FormGuard},
    rules::Key,
};

use super::Fault;
use crate::proxy::{allowance::Loan, inbound::InFlight, stall::Stall};

/// A refused request's body is read if it is small and this quick, to keep the connection open.
const DISCARD_TIMEOUT: Duration = Duration::from_millis(100);

/// `None` for a request without a body.
#[derive(Default)]
pub struct Upload(Option<Box<Streaming>>);

struct Streaming {
    source: Incoming,
    has_ended: bool,
    held: BytesMut,
    /// What pays for `held`.
    loan: Option<Loan>,
    guard: Option<Box<FormGuard>>,
    stall: Stall,
    progress: Rc<Progress>,
    in_flight: InFlight,
}

/// What whoever waits for the response can see of the upload.
#[derive(Default)]
pub struct Progress {
    /// Since when the origin has had all that there is to give. `None` while the client is awaited.
    pub origins_turn: Cell<Option<Instant>>,
    pub fault: Cell<Option<Fault>>,
}

impl Upload {
    pub fn new(source: Incoming, in_flight: &InFlight, settings: &settings::Proxy) -> Self {
        Self((!source.is_end_stream()).then(|| {
            Box::new(Streaming {
                source,
                has_ended: false,
                held: BytesMut::new(),
                loan: None,
                guard: None,
                stall: Stall::new(settings.body_timeout.duration()),
                progress: Rc::new(Progress {
                    origins_turn: Some(Instant::now()).into(),
                    fault: None.into(),
                }),
                in_flight: InFlight::new(in_flight.connection.clone()),
            })
        }))
    }

    pub fn progress(&self) -> Option<Rc<Progress>> {
        self.0.as_ref().map(|body| body.progress.clone())
    }

    pub fn set_guard(&mut self, guard: Option<Box<FormGuard>>) {
        if let Some(body) = &mut self.0 {
            body.guard = guard;
        }
    }

    pub fn is_guarded(&self) -> bool {
        self.0.as_ref().is_some_and(|body| body.guard.is_some())
    }

    pub fn held(&self) -> &[u8] {
        self.0.as_ref().map_or(&[], |body| &body.held)
    }

    /// For a body that goes no further.
    pub fn take_held(&mut self) -> BytesMut {
        self.0.as_mut().map(|body| std::mem::take(&mut body.held)).unwrap_or_default()
    }

    /// Reads until the body ends or more than `length` bytes are held, on the account of `client`.
    pub async fn hold(
        &mut self,
        length: usize,
        client: Key,
        patience: Duration,
    ) -> Result<(), Fault> {
        let Some(body) = &mut self.0 else { return Ok(()) };
        let connection = body.in_flight.connection.clone();
        let reading = async {
            while body.held.len() <= length
                && let Some(frame) = poll_fn(|cx| body.poll_source(cx)).await
            {
                let Ok(data) = frame?.into_data() else { continue };
                let loan =
                    body.loan.get_or_insert_with(|| Loan::new(connection.clone(), client.clone()));
                if !loan.extend(data.len()) {
                    return Err(Fault::Busy);
                }
                body.held.extend_from_slice(&data);
            }
            Ok(())
        };
        timeout(patience, reading).await.unwrap_or(Err(BadRequest::SlowBody.into()))
    }

    /// Whether the rest is short and on its way. Reading would tell a client that is waiting for
    /// `100 Continue` to go on.
    pub fn is_small(&self, head: &Parts) -> bool {
        let left = self.0.as_ref().map_or(Some(0), |body| body.source.size_hint().exact());
        left.is_some_and(|left| left <= FORM_PREVIEW as u64)
            && !head.headers.contains_key(header::EXPECT)
    }

    /// Says whether the whole body has been read.
    pub async fn discard(&mut self, head: &Parts) -> bool {
        let is_small = self.is_small(head);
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
            self.in_flight.connection.wire.note_left_unread();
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
            body.loan = None;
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
