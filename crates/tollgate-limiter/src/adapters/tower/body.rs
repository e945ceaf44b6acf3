//! The bodies that pass through the layer.

use std::{
    future::poll_fn,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tollgate_core::{BadRequest, normalize::FormGuard};

use super::BoxError;
use crate::{admission::BodySource, store::interface::permits::ConcurrencyPermits};

/// A request's body, of which the policy may already have read the start.
pub struct RequestBody<B> {
    source: B,
    /// `None` for the usual body, which is only passed on.
    inspection: Option<Box<Inspection>>,
}

#[derive(Default)]
struct Inspection {
    held: BytesMut,
    trailers: Option<HeaderMap>,
    has_ended: bool,
    guard: Option<Box<FormGuard>>,
}

impl<B> RequestBody<B> {
    pub(super) fn new(source: B) -> Self {
        Self { source, inspection: None }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> BodySource for RequestBody<B> {
    type Error = BadRequest;

    fn unread(&self) -> Option<u64> {
        self.source.size_hint().exact()
    }

    fn held(&self) -> &[u8] {
        self.inspection.as_ref().map_or(&[], |inspection| &inspection.held)
    }

    async fn hold(&mut self, length: usize, timeout: Duration) -> Result<(), BadRequest> {
        let inspection = self.inspection.get_or_insert_default();
        let reading = async {
            while inspection.held.len() <= length
                && let Some(frame) =
                    poll_fn(|cx| inspection.poll_source(&mut self.source, cx)).await
            {
                let frame = frame
                    .map_err(|why| why.downcast().map_or(BadRequest::BrokenBody, |why| *why))?;
                match frame.into_data() {
                    Ok(data) => inspection.held.extend_from_slice(&data),
                    Err(frame) => inspection.trailers = frame.into_trailers().ok(),
                }
            }
            Ok(())
        };
        tokio::time::timeout(timeout, reading).await.unwrap_or(Err(BadRequest::SlowBody))
    }

    fn set_guard(&mut self, guard: Option<Box<FormGuard>>) {
        self.inspection.get_or_insert_default().guard = guard;
    }
}

type Polled<E> = Poll<Option<Result<Frame<Bytes>, E>>>;

impl Inspection {
    fn poll_source<B>(&mut self, source: &mut B, cx: &mut Context) -> Polled<BoxError>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin,
    {
        let frame = if self.has_ended { None } else { ready!(Pin::new(source).poll_frame(cx)) };
        let checked = frame.map(|frame| {
            let frame = frame.map_err(Into::into)?;
            self.guard
                .as_mut()
                .zip(frame.data_ref())
                .map_or(Ok(()), |(guard, data)| guard.check(data))?;
            Ok(frame)
        });
        self.has_ended = !matches!(checked, Some(Ok(_)));
        Poll::Ready(checked)
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>> + Unpin> Body for RequestBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled<BoxError> {
        let Self { source, inspection } = self.get_mut();
        let Some(inspection) = inspection else {
            return Pin::new(source).poll_frame(cx).map_err(Into::into);
        };
        if !inspection.held.is_empty() {
            return Poll::Ready(Some(Ok(Frame::data(inspection.held.split().freeze()))));
        }
        match inspection.trailers.take() {
            Some(trailers) => Poll::Ready(Some(Ok(Frame::trailers(trailers)))),
            None => inspection.poll_source(source, cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        let has_kept = self
            .inspection
            .as_ref()
            .is_some_and(|kept| !kept.held.is_empty() || kept.trailers.is_some());
        !has_kept && self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        let (rest, held, mut hint) =
            (self.source.size_hint(), self.held().len() as u64, SizeHint::new());
        hint.set_lower(rest.lower().saturating_add(held));
        rest.upper().into_iter().for_each(|upper| hint.set_upper(upper.saturating_add(held)));
        hint
    }
}

pin_project! {
    /// The service's response body, or the layer's own.
    pub struct ResponseBody<B> {
        #[pin]
        served: Option<B>,
        own: Option<Bytes>,
        // Given up when the body is dropped.
        permits: Option<ConcurrencyPermits>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn own(bytes: Bytes) -> Self {
        Self { served: None, own: Some(bytes).filter(|bytes| !bytes.is_empty()), permits: None }
    }

    pub(super) fn served(body: B, permits: Option<ConcurrencyPermits>) -> Self {
        Self { served: Some(body), own: None, permits }
    }
}

/// Empty.
impl<B> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::own(Bytes::new())
    }
}

impl<B: Body<Data = Bytes>> Body for ResponseBody<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context) -> Polled<B::Error> {
        let this = self.project();
        match this.served.as_pin_mut() {
            Some(body) => body.poll_frame(cx),
            None => Poll::Ready(this.own.take().map(|bytes| Ok(Frame::data(bytes)))),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.served.as_ref().map_or(self.own.is_none(), Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let own = || SizeHint::with_exact(self.own.as_ref().map_or(0, Bytes::len) as u64);
        self.served.as_ref().map_or_else(own, Body::size_hint)
    }
}
