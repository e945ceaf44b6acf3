//! A response's body on its way to the client.

use std::{
    io,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};

use crate::{
    net::{InFlight, Stall, WorkerConfig},
    upstream::PooledConnection,
};

pub enum Download {
    Whole(Option<Bytes>),
    Relayed(Box<Relay>),
}

pub struct Relay {
    source: Incoming,
    has_ended: bool,
    stall: Stall,
    connection: Option<PooledConnection>,
    config: Rc<WorkerConfig>,
    in_flight: InFlight,
}

impl From<Bytes> for Download {
    fn from(bytes: Bytes) -> Self {
        // With no body, the head must end the stream: gRPC reads its status only from such a head.
        Self::Whole(Some(bytes).filter(|bytes| !bytes.is_empty()))
    }
}

impl Download {
    pub fn relay(
        source: Incoming,
        connection: Option<PooledConnection>,
        config: Rc<WorkerConfig>,
        mut in_flight: InFlight,
    ) -> Self {
        let stall = Stall::new(config.settings.stream_timeout.duration());
        in_flight.set_unsent(true);
        Self::Relayed(Box::new(Relay {
            source,
            has_ended: false,
            stall,
            connection,
            config,
            in_flight,
        }))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        if let Some(connection) =
            self.connection.take().filter(|_| self.has_ended || self.source.is_end_stream())
        {
            connection.give_back(&self.config);
        }
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let relay = match self.get_mut() {
            Self::Whole(bytes) => {
                return Poll::Ready(bytes.take().map(|bytes| Ok(Frame::data(bytes))));
            }
            Self::Relayed(relay) => relay,
        };
        let polled = Pin::new(&mut relay.source).poll_frame(cx);
        relay.in_flight.set_unsent(polled.is_ready());
        // An error cuts the connection, so the client cannot take half a body for the whole.
        Poll::Ready(match ready!(relay.stall.watch(cx, polled)) {
            Ok(frame) => {
                relay.has_ended =
                    frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_trailers));
                frame.map(|frame| frame.map_err(io::Error::other))
            }
            Err(_) => Some(Err(io::ErrorKind::TimedOut.into())),
        })
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Whole(bytes) => bytes.is_none(),
            Self::Relayed(relay) => relay.source.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.as_ref().map_or(0, Bytes::len) as u64),
            Self::Relayed(relay) => relay.source.size_hint(),
        }
    }
}
