//! Giving up.

use std::time::Duration;

/// The server went on refusing a request with 429, or was known to be about to.
#[derive(Debug, thiserror::Error)]
#[error("gave up on a rate-limited request after {attempts} attempts: {reason}")]
#[non_exhaustive]
pub struct GaveUp {
    pub reason: Reason,
    /// How many times the request was sent.
    pub attempts: u32,
    /// How much longer the server asked for, if it said. For a request that was held back, how long until one may go.
    pub retry_after: Option<Duration>,
    /// The last 429, with its body unread.
    pub response: Option<reqwest::Response>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Reason {
    #[error("no retries are left")]
    Retries,
    #[error("the wait would be longer than allowed")]
    Wait,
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
