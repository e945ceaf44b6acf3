//! The queue of requests for one host.

use std::time::{Duration, SystemTime};

use http::StatusCode;
use parking_lot::Mutex;
use reqwest::Response;
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout_at},
};

use crate::{
    budget::{Budget, Next},
    headers::Headers,
    route::Route,
};

pub(crate) struct Host {
    permits: Semaphore,
    /// Held by the request whose turn it is, with the earliest time at which it may go.
    turn: tokio::sync::Mutex<Instant>,
    spacing: Duration,
    budget: Mutex<Budget>,
    changed: Notify,
}

/// A request in flight.
pub(crate) struct InFlight<'a> {
    host: &'a Host,
    route: Route,
    is_answered: bool,
    _permit: SemaphorePermit<'a>,
}

impl Host {
    pub fn new(parallelism: usize, spacing: Duration) -> Self {
        Self {
            permits: Semaphore::new(parallelism),
            turn: Instant::now().into(),
            spacing,
            budget: Mutex::default(),
            changed: Notify::new(),
        }
    }

    /// Waits for a request's turn, and takes the time spent on the server's quota out of `patience`.
    /// The error is a wait that does not fit in it.
    pub async fn wait_for_turn(
        &self,
        route: Route,
        time_left: &mut Duration,
    ) -> Result<InFlight<'_>, Duration> {
        let mut turn = self.turn.lock().await;
        let permit = self.permits.acquire().await.expect("never closed");
        if *turn > Instant::now() {
            sleep_until(*turn).await;
        }
        let deadline = Instant::now() + *time_left;
        loop {
            let changed = self.changed.notified();
            let next = self.budget.lock().next(route, Instant::now(), deadline);
            match next {
                Next::Send => break,
                Next::AskAt(time) => drop(timeout_at(time, changed).await),
                Next::Spent(wait) => return Err(wait),
            }
        }
        let now = Instant::now();
        *time_left = deadline.saturating_duration_since(now);
        // A timer that fires a little late must not lower the rate, nor a pause earn a burst.
        *turn = if now - *turn < self.spacing { *turn } else { now } + self.spacing;
        Ok(InFlight { host: self, route, is_answered: false, _permit: permit })
    }

    pub fn is_idle(&self) -> bool {
        let now = Instant::now();
        self.turn.try_lock().is_ok_and(|turn| *turn <= now) && self.budget.lock().is_idle(now)
    }
}

impl InFlight<'_> {
    /// Returns the wait that a 429 asks for.
    pub fn record_response(mut self, response: &Response) -> Option<Duration> {
        let headers = Headers::new(response.headers(), SystemTime::now());
        let quotas = if headers.is_cached() { Vec::new() } else { headers.quotas() };
        let spent = quotas.iter().filter(|quota| quota.remaining == 0).map(|quota| quota.reset);
        let is_refused = response.status() == StatusCode::TOO_MANY_REQUESTS;
        let wait = headers.retry_after().or(spent.max()).filter(|_| is_refused);
        // `Retry-After` outranks a reset.
        let quotas = if wait.is_some() { Vec::new() } else { quotas };
        self.host.budget.lock().answered(self.route, quotas, wait, Instant::now());
        self.is_answered = true;
        wait
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        if !self.is_answered {
            self.host.budget.lock().lost();
        }
        self.host.changed.notify_waiters();
    }
}
