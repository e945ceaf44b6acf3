//! The middleware: its settings, and one request's attempts.

use std::{collections::HashMap, fmt, sync::Arc, time::Duration};

use http::{Extensions, StatusCode};
use parking_lot::Mutex;
use reqwest::{Request, Response, Url};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use tokio::sync::Semaphore;

use crate::{GaveUp, Reason, host::Host, route::Route};

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(16);
/// A backoff is up to this share longer, so that callers that were refused together part ways.
const JITTER: f64 = 0.25;
const LONGEST_WAIT: Duration = Duration::from_secs(366 * 24 * 3600);

type NameAndPort = (String, Option<u16>);

/// Holds requests back while a host's quota is spent, and retries those that get 429.
///
/// A retry waits for the larger of `Retry-After` and a backoff of 1, 2, 4, 8, then 16 seconds.
/// Other statuses and network errors are passed on, never retried.
#[must_use]
pub struct Pacer {
    spacing: Duration,
    parallelism: usize,
    max_retries: u32,
    max_wait: Duration,
    hosts: Mutex<HashMap<NameAndPort, Arc<Host>>>,
}

/// Shows its settings, and nothing that it has learnt of hosts.
impl fmt::Debug for Pacer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Pacer")
            .field("spacing", &self.spacing)
            .field("parallelism", &self.parallelism)
            .field("max_retries", &self.max_retries)
            .field("max_wait", &self.max_wait)
            .finish_non_exhaustive()
    }
}

impl Default for Pacer {
    fn default() -> Self {
        Self::new()
    }
}

impl Pacer {
    /// Five requests at a time, at no set rate, with five retries and two minutes of waiting each.
    pub fn new() -> Self {
        Self {
            spacing: Duration::ZERO,
            parallelism: 5,
            max_retries: 5,
            max_wait: Duration::from_secs(120),
            hosts: Mutex::default(),
        }
    }

    /// Spreads each host's requests evenly, at so many in a period.
    ///
    /// # Panics
    ///
    /// If `requests` is 0.
    pub fn rate(self, requests: u32, period: Duration) -> Self {
        assert!(requests > 0, "a rate of 0 would send nothing");
        Self { spacing: (period / requests).min(LONGEST_WAIT), ..self }
    }

    /// The most requests to a host that wait for a response's head at one time.
    ///
    /// # Panics
    ///
    /// If `requests` is 0.
    pub fn parallelism(self, requests: usize) -> Self {
        assert!(requests > 0, "a parallelism of 0 would send nothing");
        Self { parallelism: requests.min(Semaphore::MAX_PERMITS), ..self }
    }

    /// How many times a request that gets 429 is sent again.
    pub fn max_retries(self, max_retries: u32) -> Self {
        Self { max_retries, ..self }
    }

    /// The longest that one request waits on the server's limits in all, not counting its time
    /// behind other requests.
    pub fn max_wait(self, max_wait: Duration) -> Self {
        Self { max_wait: max_wait.min(LONGEST_WAIT), ..self }
    }

    /// A client with this as its only middleware.
    pub fn wrap(self, client: reqwest::Client) -> ClientWithMiddleware {
        ClientBuilder::new(client).with(self).build()
    }

    fn host(&self, url: &Url) -> Arc<Host> {
        let mut hosts = self.hosts.lock();
        let name = (url.host_str().unwrap_or_default().to_owned(), url.port_or_known_default());
        if hosts.len() == hosts.capacity() && !hosts.contains_key(&name) {
            hosts.retain(|_, host| Arc::strong_count(host) > 1 || !host.is_idle());
            // Room for as many again, so that these passes stay rare.
            let busy = hosts.len();
            hosts.reserve(busy.max(64));
        }
        hosts
            .entry(name)
            .or_insert_with(|| Host::new(self.parallelism, self.spacing).into())
            .clone()
    }
}

fn backoff(attempts: u32) -> Duration {
    let base = FIRST_BACKOFF.saturating_mul(2u32.saturating_pow(attempts - 1)).min(LONGEST_BACKOFF);
    base.mul_f64(1.0 + JITTER * fastrand::f64())
}

#[async_trait::async_trait]
impl Middleware for Pacer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        let host = self.host(request.url());
        let route = Route::new(request.method(), request.url().path());
        let (mut time_left, mut attempts, mut refusal) = (self.max_wait, 0, None);
        let (reason, retry_after) = loop {
            let in_flight = match host.wait_for_turn(route, &mut time_left).await {
                Ok(in_flight) => in_flight,
                Err(wait) => break (Reason::Wait, Some(wait)),
            };
            let copy = request.try_clone();
            let response = next.clone().run(request, extensions).await?;
            let asked = in_flight.record_response(&response);
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(response);
            }
            (attempts, refusal) = (attempts + 1, Some(response));
            let wait = backoff(attempts).max(asked.unwrap_or_default());
            request = match copy {
                _ if attempts > self.max_retries => break (Reason::Retries, asked),
                _ if wait > time_left => break (Reason::Wait, asked),
                None => break (Reason::StreamedBody, asked),
                Some(copy) => copy,
            };
            time_left -= wait;
            tokio::time::sleep(wait).await;
        };
        Err(Error::middleware(GaveUp { reason, attempts, retry_after, response: refusal }))
    }
}
