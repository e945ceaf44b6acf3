//! The answer to a direct check, for asynchronous and synchronous callers.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use tollgate_core::algorithms::Standing;

/// Gives a [`Standing`] by `.await` or [`blocking`](Self::blocking). It needs no particular
/// runtime. Dropping it does not undo the charge.
#[must_use = "the answer says whether the work may go ahead"]
pub struct Checking {
    // Memory decides before the future exists: passing the subject through one costs a fifth more.
    // Not an enum, whose standing would be copied through memory.
    standing: Standing,
    /// Outranks `standing`.
    pending: Option<PendingStanding>,
}

pub(super) type PendingStanding = BoxFuture<'static, Standing>;

impl Checking {
    #[inline]
    pub(super) fn answered(standing: Standing) -> Self {
        Self { standing, pending: None }
    }

    #[inline]
    pub(super) fn pending(answer: PendingStanding) -> Self {
        Self { standing: Standing::UNCOUNTED, pending: Some(answer) }
    }

    /// For synchronous code. On the memory store it never waits. On a shared store it blocks the
    /// thread for a round trip, so that thread must not be the one that runs the
    /// [`StoreDriver`](crate::StoreDriver).
    #[inline]
    #[must_use]
    pub fn blocking(self) -> Standing {
        self.pending.map_or(self.standing, futures_executor::block_on)
    }
}

impl Future for Checking {
    type Output = Standing;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context) -> Poll<Standing> {
        match &mut self.pending {
            None => Poll::Ready(self.standing),
            Some(answer) => answer.as_mut().poll(cx),
        }
    }
}
