//! Running background work so that a panic is logged and counted, and ends no thread.

use std::{
    any::Any,
    io,
    panic::{self, AssertUnwindSafe},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use futures_util::FutureExt;
use tokio::runtime::{self, Handle};

pub(crate) const PAUSE_AFTER_PANIC: Duration = Duration::from_millis(500);

/// Runs background work so that a panic is logged and counted. Clones share one count.
#[derive(Clone, Debug, Default)]
pub struct Supervisor(Arc<AtomicU64>);

impl Supervisor {
    /// How many times work has panicked.
    pub fn failures(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// `None` if the work panicked. The caller then starts it again.
    pub fn run<T>(&self, name: &str, work: impl FnOnce() -> T) -> Option<T> {
        panic::catch_unwind(AssertUnwindSafe(work)).map_err(|why| self.report(name, &*why)).ok()
    }

    /// Like [`run`](Self::run), for a future.
    pub async fn run_async<T>(&self, name: &str, work: impl Future<Output = T>) -> Option<T> {
        AssertUnwindSafe(work).catch_unwind().await.map_err(|why| self.report(name, &*why)).ok()
    }

    /// Starts the work again after each panic, until it ends by itself. It needs a Tokio runtime.
    pub async fn keep_running<F: Future>(self, name: &'static str, mut start: impl FnMut() -> F) {
        while self.run_async(name, start()).await.is_none() {
            tokio::time::sleep(PAUSE_AFTER_PANIC).await;
        }
    }

    fn report(&self, name: &str, panic: &(dyn Any + Send)) {
        self.0.fetch_add(1, Relaxed);
        let why = panic.downcast_ref().map(String::as_str).or(panic.downcast_ref().copied());
        tracing::error!("{name} panicked, and is restarted: {}", why.unwrap_or("no message"));
    }
}

/// Starts a thread with a Tokio runtime of its own, which lasts until `work` ends.
pub(crate) fn spawn_runtime(name: &str, work: impl Future + Send + 'static) -> io::Result<Handle> {
    let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name.to_owned()).spawn(move || drop(runtime.block_on(work)))?;
    Ok(handle)
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn work_is_started_again_until_it_ends_by_itself() {
        let (supervisor, mut starts) = (super::Supervisor::default(), 0);
        let start = || {
            starts += 1;
            async move { assert!(starts > 2) }
        };
        supervisor.clone().keep_running("a test", start).await;
        assert_eq!((starts, supervisor.failures()), (3, 2));
    }
}
