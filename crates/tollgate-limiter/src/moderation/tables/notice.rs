//! The email about a suspension. The suspension's event is its place in the queue.

use tollgate_core::time::{DAY, HOUR, Millis, SECOND};

const FIRST_RETRY: Millis = 3 * SECOND;
const SLOWEST_RETRY: Millis = HOUR;
/// After this it is no longer news.
const LIFETIME: Millis = 3 * DAY;

/// The attempts at the email about one suspension.
#[derive(Clone, Debug, Default)]
pub struct Notice {
    /// The suspension's event, and any that repeated it on other instances.
    pub(super) suspensions: Vec<String>,
    /// The Unix time of the suspension, or of the last contact set since.
    queued_at: Millis,
    deliveries: Vec<Attempt>,
    /// Since it was queued.
    pub failures: u32,
    /// The latest of those failures.
    pub last_failure: Option<Attempt>,
}

/// One attempt at an email.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// A Unix time.
    pub at: Millis,
    /// The address that it was sent to.
    pub to: String,
    /// `None` if the mail server took it.
    pub error: Option<String>,
    /// The address was refused, so waiting would not help.
    pub is_rejected: bool,
}

impl Notice {
    pub(super) fn queue(&mut self, at: Millis) {
        (self.queued_at, self.failures, self.last_failure) = (at, 0, None);
    }

    pub(super) fn record(&mut self, attempt: Attempt) {
        if attempt.error.is_some() {
            (self.failures, self.last_failure) = (self.failures + 1, Some(attempt));
        } else {
            self.deliveries.push(attempt);
        }
    }

    /// The delivery to this contact, or with none, the last to anyone.
    pub fn delivery(&self, contact: Option<&str>) -> Option<&Attempt> {
        let is_to_contact = |to: &str| contact.is_none_or(|own| own.eq_ignore_ascii_case(to));
        self.deliveries.iter().rfind(|delivery| is_to_contact(&delivery.to))
    }

    /// Whether the last failure was a refusal of the address.
    pub fn is_rejected(&self) -> bool {
        self.last_failure.as_ref().is_some_and(|failure| failure.is_rejected)
    }

    /// After a failure, when to try again: the wait is a quarter of the time spent so far.
    pub fn retry_at(&self) -> Option<Millis> {
        let failed_at = self.last_failure.as_ref()?.at;
        let wait = failed_at.saturating_sub(self.queued_at) / 4;
        Some(failed_at + wait.clamp(FIRST_RETRY, SLOWEST_RETRY))
    }

    pub(crate) fn has_expired(&self, now: Millis) -> bool {
        now >= self.queued_at + LIFETIME
    }
}
