//! Giving up.

use std::{fmt, time::Duration};

/// The server went on refusing a request with 429, or was known to be about to.
#[derive(thiserror::Error)]
#[error("gave up on a rate-limited request after {attempts} attempts: {reason}")]
#[non_exhaustive]
pub struct GaveUp {
    /// Why it gave up.
    pub reason: Reason,
    /// How many times the request was sent.
    pub attempts: u32,
    /// How much longer the server asked for, or how long until a request that was held back may go.
    pub retry_after: Option<Duration>,
    /// The last 429, with its body unread.
    pub response: Option<reqwest::Response>,
}

/// Leaves out the response, whose URL and headers may hold credentials.
impl fmt::Debug for GaveUp {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("GaveUp")
            .field("reason", &self.reason)
            .field("attempts", &self.attempts)
            .field("retry_after", &self.retry_after)
            .finish_non_exhaustive()
    }
}

/// Why a request was given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    /// It was sent as often as [`max_retries`](crate::Pacer::max_retries) allows.
    #[error("no retries are left")]
    Retries,
    /// The next wait would go past [`max_wait`](crate::Pacer::max_wait).
    #[error("the wait would be longer than allowed")]
    Wait,
    /// Its body is a stream, which cannot be sent twice.
    #[error("its body is a stream, which cannot be sent twice")]
    StreamedBody,
}

impl GaveUp {
    /// The `GaveUp` in a client's error, if that is what it is.
    pub fn within(error: &crate::Error) -> Option<&Self> {
        match error {
            crate::Error::Middleware(error) => error.downcast_ref(),
            crate::Error::Reqwest(_) => None,
        }
    }
}
