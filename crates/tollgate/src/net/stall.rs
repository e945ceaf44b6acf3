//! A timeout on silence, which costs nothing until there is some.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tokio::time::{Sleep, sleep};

pub struct Stall {
    limit: Duration,
    timer: Option<Pin<Box<Sleep>>>,
}

pub struct Stalled;

impl Stall {
    pub fn new(limit: Duration) -> Self {
        Self { limit, timer: None }
    }

    /// Passes on the result of a poll, unless polls have been pending for longer than the limit.
    pub fn watch<T>(&mut self, cx: &mut Context, polled: Poll<T>) -> Poll<Result<T, Stalled>> {
        match polled {
            Poll::Ready(value) => {
                self.timer = None;
                Poll::Ready(Ok(value))
            }
            Poll::Pending => {
                let timer = self.timer.get_or_insert_with(|| Box::pin(sleep(self.limit)));
                timer.as_mut().poll(cx).map(|()| Err(Stalled))
            }
        }
    }
}
