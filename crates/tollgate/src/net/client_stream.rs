//! A client's socket, which reports its progress and closes without losing the last response.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, BytesMut};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    time::Instant,
};

use super::{Socket, Stall, activity::SocketActivity};

const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

/// Closing with unread data resets the connection, and a client that is still uploading would
/// lose its answer. So what it sends is discarded until it stops, within these bounds.
const LINGER_SILENCE: Duration = Duration::from_secs(2);
const LINGER_TOTAL: Duration = Duration::from_secs(30);

/// The most that is read ahead of hyper to see whether the client has gone.
const READ_AHEAD: usize = 16 * 1024;

pub struct ClientStream {
    socket: Socket,
    socket_activity: Arc<SocketActivity>,
    /// Read to tell the protocol or to look for the end, and not yet given to hyper.
    sniffed: BytesMut,
    lingering: Option<(Stall, Instant)>,
}

impl ClientStream {
    pub fn new(socket: Socket, socket_activity: Arc<SocketActivity>) -> Self {
        Self { socket, socket_activity, sniffed: BytesMut::new(), lingering: None }
    }

    pub async fn starts_as_http2(&mut self) -> io::Result<bool> {
        self.sniffed.reserve(1024);
        while self.sniffed.len() < HTTP2_PREFACE.len() && HTTP2_PREFACE.starts_with(&self.sniffed) {
            if self.socket.read_buf(&mut self.sniffed).await? == 0 {
                break;
            }
        }
        Ok(self.sniffed.starts_with(HTTP2_PREFACE))
    }

    /// Fails if the client has closed its side, and has the task woken when it does.
    #[cold]
    fn check_presence(&mut self, cx: &mut Context) -> io::Result<()> {
        if self.sniffed.len() >= READ_AHEAD {
            return Ok(());
        }
        let mut scratch = [0; 1024];
        let mut ahead = ReadBuf::new(&mut scratch);
        if Pin::new(&mut self.socket).poll_read(cx, &mut ahead)?.is_ready() {
            if ahead.filled().is_empty() {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
            self.sniffed.extend_from_slice(ahead.filled());
            // hyper may be waiting for these bytes, and the end may lie behind them.
            cx.waker().wake_by_ref();
        }
        Ok(())
    }
}

impl AsyncRead for ClientStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if self.sniffed.is_empty() {
            ready!(Pin::new(&mut self.socket).poll_read(cx, buffer))?;
        } else {
            let length = self.sniffed.len().min(buffer.remaining());
            buffer.put_slice(&self.sniffed[..length]);
            self.sniffed.advance(length);
            if self.sniffed.is_empty() {
                self.sniffed = BytesMut::new();
            }
        }
        if buffer.filled().len() > before {
            self.socket_activity.note_read();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for ClientStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.socket).poll_write(cx, bytes);
        self.socket_activity.note_write(written.is_pending());
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        // hyper reads nothing while it waits for a response, but flushes whenever it is polled.
        if self.socket_activity.ends_with_client() {
            self.check_presence(cx)?;
        }
        Pin::new(&mut self.socket).poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context) -> Poll<io::Result<()>> {
        let this = self.get_mut();
        if this.lingering.is_none() {
            ready!(Pin::new(&mut this.socket).poll_shutdown(cx))?;
            if !this.socket_activity.may_have_unread() {
                return Poll::Ready(Ok(()));
            }
        }
        let (stall, deadline) = this
            .lingering
            .get_or_insert_with(|| (Stall::new(LINGER_SILENCE), Instant::now() + LINGER_TOTAL));
        let mut scratch = [0; 16 * 1024];
        loop {
            let mut discarded = ReadBuf::new(&mut scratch);
            let read = Pin::new(&mut this.socket).poll_read(cx, &mut discarded);
            let is_open = matches!(ready!(stall.watch(cx, read)), Ok(Ok(())))
                && !discarded.filled().is_empty();
            if !is_open || Instant::now() >= *deadline {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
