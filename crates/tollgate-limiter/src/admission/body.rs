//! Reading as much of a request's body as its decision needs, and no more.

use std::{ops::Deref, sync::Arc, time::Duration};

use http::{HeaderMap, header};
use tollgate_core::{
    BadRequest, Request,
    normalize::{BodyUse, FORM_PREVIEW, FormGuard},
};

use super::{Admission, engine::Engine};

/// A request's body, as its front end receives it. A `&[u8]` is one that has arrived whole.
pub trait BodySource {
    /// Why the body cannot be read, or the request cannot be counted.
    type Error: From<BadRequest>;

    /// The length of what has yet to be read, if it is known.
    fn unread(&self) -> Option<u64>;

    /// Whether the rest is short and on its way. Reading would tell a client that is waiting for
    /// `100 Continue` to go on.
    fn is_small(&self, headers: &HeaderMap) -> bool {
        self.unread().is_some_and(|length| length <= FORM_PREVIEW as u64)
            && !headers.contains_key(header::EXPECT)
    }

    /// What has been read, and not yet passed on.
    fn held(&self) -> &[u8];

    /// Reads until the body ends or more than `length` bytes are held, within `timeout`.
    fn hold(
        &mut self,
        length: usize,
        timeout: Duration,
    ) -> impl Future<Output = Result<(), Self::Error>>;

    /// From now on, each piece that is read must pass this guard.
    fn set_guard(&mut self, guard: Option<Box<FormGuard>>);
}

impl BodySource for &[u8] {
    type Error = BadRequest;

    fn unread(&self) -> Option<u64> {
        Some(0)
    }

    fn held(&self) -> &[u8] {
        self
    }

    async fn hold(&mut self, _: usize, _: Duration) -> Result<(), BadRequest> {
        Ok(())
    }

    fn set_guard(&mut self, _: Option<Box<FormGuard>>) {}
}

impl<E: Deref<Target = Engine> + From<Arc<Engine>>> Admission<E> {
    /// Reads what comes before the decision. Says whether the start of a form is still to be
    /// checked: a large one is not waited for unless the request passes.
    pub(super) async fn receive_body<B: BodySource>(
        &mut self,
        head: &Request<'_>,
        body: &mut B,
    ) -> Result<bool, B::Error> {
        loop {
            let BodyUse { needed, guard, .. } = self.check_body(body.held())?;
            let is_form = guard.is_some();
            body.set_guard(guard);
            // A small form is checked first, so that one that is turned away spends no quota.
            let is_small_form = is_form && body.is_small(head.headers);
            let Some(length) = needed.or(is_small_form.then_some(FORM_PREVIEW)) else {
                return Ok(is_form);
            };
            body.hold(length, self.engine.policy().hold_timeout()).await?;
            // A slow body buys no time under a policy that a reload has replaced.
            let Some(engine) = self.engine.successor() else {
                self.decided_at = self.engine.clock().now();
                return Ok(false);
            };
            *self = Self::new(engine.into(), head);
        }
    }
}

impl<E> Admission<E> {
    /// What the policy asks of the body, once the part of it that is `held` has passed.
    pub(super) fn check_body(&mut self, held: &[u8]) -> Result<BodyUse, BadRequest> {
        let mut body_use = self.body_use.take().map_or(Ok(BodyUse::default()), |own| *own)?;
        body_use.guard.iter_mut().try_for_each(|guard| guard.check(held))?;
        Ok(body_use)
    }
}
