//! One pass over a worker's connections enforces their timeouts, so that a request sets no timer for them.

use std::{
    cell::{Cell, RefCell},
    rc::{Rc, Weak},
};

use tokio::task::AbortHandle;
use tollgate_core::time::{Millis, Period, SECOND};

use super::{Connection, WorkerConfig, activity::Stage};

/// A connection has this long to send a request before its slot can go to another.
const GRACE: Millis = SECOND;
/// A flood can fill the cap within the grace. So among more waiting connections than this, the
/// older half has had its chance.
const CROWD: usize = 64;
/// Room is made for many newcomers at once, because finding it takes a pass over all connections.
const OPEN_PER_CLOSED: usize = 16;
/// A proxy does not repeat a POST that crosses the closing of its idle connection. So a drain ends
/// each HTTP/1 connection by a response, and closes idle ones only after this long without any.
const QUIET: Millis = SECOND;

#[derive(Default)]
pub struct Watchdog {
    watched: RefCell<Vec<Watched>>,
    is_draining: Cell<bool>,
    /// In a drain, the first pass after the last response.
    quiet_since: Cell<Option<Millis>>,
}

struct Watched {
    connection: Weak<Connection>,
    task: AbortHandle,
    /// The stage at the last pass, and since when it has been so.
    last_seen: Option<(Stage, Millis)>,
}

impl Watched {
    /// Since when it has had no whole request, if it still has none.
    fn waiting_since(&self, now: Millis) -> Option<Millis> {
        let connection = self.connection.upgrade()?;
        let stage = connection.activity.stage(&connection.socket_activity);
        matches!(stage, Stage::Head(_) | Stage::Idle(_)).then(|| self.since(stage, now))
    }

    fn since(&self, stage: Stage, now: Millis) -> Millis {
        self.last_seen.filter(|(last, _)| *last == stage).map_or(now, |(_, since)| since)
    }
}

impl Watchdog {
    pub fn watch(&self, connection: &Rc<Connection>, task: AbortHandle) {
        self.watched.borrow_mut().push(Watched {
            connection: Rc::downgrade(connection),
            task,
            last_seen: None,
        });
    }

    pub fn drain(&self) {
        self.is_draining.set(true);
        self.quiet_since.set(None);
    }

    /// Says whether the response at hand must be its connection's last.
    #[inline]
    pub fn note_response(&self) -> bool {
        self.quiet_since.set(None);
        self.is_draining.get()
    }

    /// Closes the connections that have gone longest without a request.
    pub fn make_room(&self, now: Millis, on_closed: impl Fn()) {
        let watched = self.watched.borrow();
        let mut waiting: Vec<_> = watched
            .iter()
            .filter_map(|watched| Some((watched.waiting_since(now)?, &watched.task)))
            .collect();
        // Stable, so that those of one tick stay in their order of arrival.
        waiting.sort_by_key(|(since, _)| *since);
        let past_grace = waiting.partition_point(|(since, _)| now.saturating_sub(*since) >= GRACE);
        let outnumbered = if waiting.len() > CROWD { waiting.len() / 2 } else { 0 };
        let closed = past_grace.max(outnumbered).min(watched.len().div_ceil(OPEN_PER_CLOSED));
        for (_, task) in &waiting[..closed] {
            on_closed();
            task.abort();
        }
    }

    pub fn inspect(&self, config: &WorkerConfig, now: Millis, on_too_slow: impl Fn()) {
        let WorkerConfig { engine, settings, .. } = config;
        let quiet_since = self.quiet_since.get().unwrap_or(now);
        self.quiet_since.set(Some(quiet_since));
        self.watched.borrow_mut().retain_mut(|watched| {
            let Some(connection) = watched.connection.upgrade() else { return false };
            if engine.ban(connection.tunnel_client.get(), now).is_some() {
                watched.task.abort();
                return false;
            }
            let stage = connection.activity.stage(&connection.socket_activity);
            let since = watched.since(stage, now);
            watched.last_seen = Some((stage, since));
            let is_quiet = matches!(stage, Stage::Head(_) | Stage::Idle(_))
                && now.saturating_sub(since.max(quiet_since)) >= QUIET;
            // HTTP/2 tells the client which of its requests were taken.
            if self.is_draining.get() && (is_quiet || connection.activity.is_http2.get()) {
                connection.activity.finish();
            }
            let is_past = |Period(limit)| now.saturating_sub(since) >= limit;
            let is_too_slow = match stage {
                Stage::Busy => false,
                Stage::Head(_) => is_past(settings.header_timeout),
                Stage::Sending(_) => is_past(settings.body_timeout),
                Stage::Tunnel(_) => is_past(settings.stream_timeout),
                Stage::Idle(_) => {
                    if is_past(settings.idle_timeout) {
                        connection.activity.finish();
                    }
                    is_past(Period(settings.idle_timeout.0 + settings.body_timeout.0))
                }
            };
            if is_too_slow {
                on_too_slow();
                watched.task.abort();
            }
            !is_too_slow
        });
    }
}
