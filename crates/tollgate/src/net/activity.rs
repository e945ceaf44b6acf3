//! What a client connection is doing, noted without reading a clock.

use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::Rc,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    task::Waker,
};

use tollgate_limiter::ConcurrencyPermits;

use super::{Connection, acceptor::ClientSlot};

/// What the connection waits for. The numbers change with progress, so a stage that stays equal is stuck.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// The rest of a request's head.
    Head(u32),
    /// Another request.
    Idle(u32),
    /// The client, to read what it is being sent.
    Sending(u32),
    /// Either end of a WebSocket.
    Tunnel(u32),
    /// Something that has a timeout of its own.
    Busy,
}

/// What the socket sees. Atomic only because hyper wants a socket that could change threads.
#[derive(Default)]
pub struct SocketActivity {
    reads: AtomicU32,
    writes: AtomicU32,
    write_is_blocked: AtomicBool,
    /// `reads` when the last request was taken in whole. Anything since is the start of another.
    reads_understood: AtomicU32,
    /// A request's body was left unread.
    left_unread: AtomicBool,
    /// The request under way ends if the client closes its side.
    ends_with_client: AtomicBool,
}

fn bump(count: &AtomicU32) {
    count.store(count.load(Relaxed).wrapping_add(1), Relaxed);
}

impl SocketActivity {
    pub fn note_read(&self) {
        bump(&self.reads);
    }

    pub fn note_write(&self, is_blocked: bool) {
        self.write_is_blocked.store(is_blocked, Relaxed);
        if !is_blocked {
            bump(&self.writes);
        }
    }

    pub fn note_understood(&self) {
        self.reads_understood.store(self.reads.load(Relaxed), Relaxed);
    }

    pub fn note_left_unread(&self) {
        self.left_unread.store(true, Relaxed);
    }

    pub fn ends_with_client(&self) -> bool {
        self.ends_with_client.load(Relaxed)
    }

    fn has_partial_request(&self) -> bool {
        self.reads.load(Relaxed) != self.reads_understood.load(Relaxed)
    }

    /// Whether the client may be sending something that nobody will read.
    pub fn may_have_unread(&self) -> bool {
        self.left_unread.load(Relaxed) || self.has_partial_request()
    }
}

#[derive(Default)]
pub struct Activity {
    pub is_http2: Cell<bool>,
    pub is_tunnel: Cell<bool>,
    started: Cell<u32>,
    in_flight: Cell<u32>,
    /// Responses that gave hyper a piece, and have not been asked for the next.
    unsent: Cell<u32>,
    /// The same on HTTP/2, oldest first. Pings and other streams keep the socket busy there, so
    /// its writes say nothing of a stream that the client will not read.
    unsent_pieces: RefCell<VecDeque<u32>>,
    pieces: Cell<u32>,
    /// An HTTP/2 stream is using the slot that the connection itself has under the client's cap.
    is_own_slot_taken: Cell<bool>,
    should_finish: Cell<bool>,
    pub waker: Cell<Option<Waker>>,
}

impl Activity {
    pub fn stage(&self, socket_activity: &SocketActivity) -> Stage {
        let (started, writes) = (self.started.get(), socket_activity.writes.load(Relaxed));
        if self.is_tunnel.get() {
            Stage::Tunnel(writes.wrapping_add(socket_activity.reads.load(Relaxed)))
        } else if let Some(oldest) = self.unsent_pieces.borrow().front() {
            Stage::Sending(*oldest)
        } else if socket_activity.write_is_blocked.load(Relaxed) || self.unsent.get() > 0 {
            Stage::Sending(writes)
        } else if self.in_flight.get() > 0 {
            Stage::Busy
        } else if started == 0
            || !self.is_http2.get()
                && socket_activity.has_partial_request()
                && !socket_activity.left_unread.load(Relaxed)
        {
            Stage::Head(started)
        } else {
            Stage::Idle(started)
        }
    }

    /// Asks the connection to close once its requests are answered.
    pub fn finish(&self) {
        self.should_finish.set(true);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }

    pub fn should_finish(&self) -> bool {
        self.should_finish.get()
    }
}

/// Held for as long as any part of a request or its response is on its way.
pub struct InFlight {
    pub connection: Rc<Connection>,
    /// The number of the piece that waits for the client.
    unsent: Option<u32>,
    has_own_slot: bool,
    ends_with_client: bool,
    slot: Option<Box<ClientSlot>>,
    /// What it holds under the rules' `concurrency`.
    pub permits: Option<ConcurrencyPermits>,
}

impl InFlight {
    pub fn new(connection: Rc<Connection>) -> Self {
        let activity = &connection.activity;
        activity.started.update(|count| count.wrapping_add(1).max(1));
        activity.in_flight.update(|count| count + 1);
        Self {
            connection,
            unsent: None,
            has_own_slot: false,
            ends_with_client: false,
            slot: None,
            permits: None,
        }
    }

    /// Each HTTP/2 stream may take a connection to the origin, so each after the first counts as
    /// one of the client's connections. Says whether it may.
    #[inline]
    pub fn take_slot(&mut self) -> bool {
        let Connection { activity, connection_slot, worker, .. } = &*self.connection;
        if !activity.is_http2.get() {
            return true;
        }
        if !activity.is_own_slot_taken.replace(true) {
            self.has_own_slot = true;
            return true;
        }
        let slot = connection_slot.borrow().as_ref().map_or(Ok(None), |connection_slot| {
            connection_slot.another_slot(&worker.config().settings)
        });
        slot.map(|slot| self.slot = slot.map(Box::new)).is_ok()
    }

    /// On HTTP/1, a client that has gone looks like one that has only finished sending, and is
    /// usually given its answer. From now on it is taken to have gone.
    pub fn end_with_client(&mut self) {
        let Connection { activity, socket_activity, .. } = &*self.connection;
        self.ends_with_client = !activity.is_http2.get();
        socket_activity.ends_with_client.store(self.ends_with_client, Relaxed);
    }

    /// Says whether this response is waiting for the client, rather than for the origin.
    pub fn set_unsent(&mut self, is_unsent: bool) {
        let Activity { is_http2, unsent, unsent_pieces, pieces, .. } = &self.connection.activity;
        pieces.update(|count| count.wrapping_add(1));
        let before = std::mem::replace(&mut self.unsent, is_unsent.then_some(pieces.get()));
        if is_http2.get() {
            let mut unsent_pieces = unsent_pieces.borrow_mut();
            unsent_pieces.retain(|piece| Some(*piece) != before);
            unsent_pieces.extend(self.unsent);
        } else {
            unsent.update(|count| count + u32::from(is_unsent) - u32::from(before.is_some()));
        }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.set_unsent(false);
        if self.has_own_slot {
            self.connection.activity.is_own_slot_taken.set(false);
        }
        let in_flight = &self.connection.activity.in_flight;
        in_flight.update(|count| count - 1);
        self.connection.socket_activity.note_understood();
        if self.ends_with_client {
            self.connection.socket_activity.ends_with_client.store(false, Relaxed);
        }
    }
}
