//! A verdict, with what is still to be done once the origin has answered.

use std::ops::Deref;

use http::HeaderValue;
use tollgate_core::{OwnedRequest, Policy, Verdict, rules::Mode};

use super::vouch_cache::{Credential, Known};
use crate::ConcurrencyPermits;

/// It holds the request's places under `concurrency` until it is dropped, or they are taken.
pub struct Decision {
    pub verdict: Verdict,
    pub(super) pending: Option<Box<Pending>>,
    pub(super) permits: Option<ConcurrencyPermits>,
}

#[derive(Default)]
pub(super) struct Pending {
    pub credential: Option<Credential>,
    /// What was known of the credential.
    pub known: Option<Known>,
    /// Kept if the credential may turn out to be another user's than the verdict has.
    pub request: Option<OwnedRequest>,
    /// What the request would have got, had it not been given the allowance for unknown credentials.
    pub refusal: Option<Verdict>,
    /// The users for whom the origin should not run this write.
    pub spent: Option<HeaderValue>,
}

impl Pending {
    /// Whether the request has a credential that is not known to be a user's.
    pub fn is_newcomer(&self) -> bool {
        self.credential.is_some() && self.known.as_ref().is_none_or(|known| known.user.is_none())
    }
}

impl Decision {
    /// Whether [`Engine::settle`](super::Engine::settle) has anything to do.
    #[inline]
    pub fn awaits_response(&self) -> bool {
        self.pending.is_some()
    }

    /// Whether other requests may be refused for as long as this one lasts.
    #[inline]
    pub fn keeps_others_out(&self, policy: &Policy) -> bool {
        self.permits.is_some()
            && self.charged(policy).any(|(check, _)| {
                check.is_permit && policy.rules()[check.rule].mode == Mode::Enforce
            })
    }

    /// For whatever outlives the decision, such as the response's body. Call it after
    /// [`Engine::settle`](super::Engine::settle), which may change them.
    #[inline]
    pub fn take_permits(&mut self) -> Option<ConcurrencyPermits> {
        self.permits.take()
    }
}

impl From<Verdict> for Decision {
    #[inline]
    fn from(verdict: Verdict) -> Self {
        Self { verdict, pending: None, permits: None }
    }
}

impl Deref for Decision {
    type Target = Verdict;

    fn deref(&self) -> &Verdict {
        &self.verdict
    }
}
