//! An HTTP/1 socket to the origin, on which a failed write does not lose the response.
//!
//! An origin may answer an upload that it has not read, and close. Writing then fails while the
//! answer still waits to be read, and hyper would give up on both. So what is written is discarded
//! until the reading side has ended too.

use std::{
    io::{self, ErrorKind},
    pin::Pin,
    task::{Context, Poll, ready},
};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::net::Socket;

pub struct OriginStream {
    socket: Socket,
    is_write_closed: bool,
    is_read_closed: bool,
}

impl OriginStream {
    pub fn new(socket: Socket) -> Self {
        Self { socket, is_write_closed: false, is_read_closed: false }
    }

    fn write_or_discard<T>(
        &mut self,
        discarded: T,
        write: impl FnOnce(Pin<&mut Socket>) -> Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if !self.is_write_closed {
            match ready!(write(Pin::new(&mut self.socket))) {
                Err(why)
                    if matches!(why.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) =>
                {
                    self.is_write_closed = true;
                }
                written => return Poll::Ready(written),
            }
        }
        Poll::Ready(if self.is_read_closed {
            Err(ErrorKind::BrokenPipe.into())
        } else {
            Ok(discarded)
        })
    }
}

impl AsyncRead for OriginStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let read = ready!(Pin::new(&mut self.socket).poll_read(cx, buffer));
        self.is_read_closed = buffer.filled().len() == before;
        Poll::Ready(read)
    }
}

impl AsyncWrite for OriginStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write_or_discard(bytes.len(), |socket| socket.poll_write(cx, bytes))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.write_or_discard((), |socket| socket.poll_flush(cx))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        self.write_or_discard((), |socket| socket.poll_shutdown(cx))
    }
}
