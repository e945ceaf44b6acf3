//! Work that one instance alone may do, waiting for the shared store to say which.

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tollgate_core::time::Millis;

use crate::support::random::random;

pub(crate) struct Claim {
    pub name: String,
    pub lease: Millis,
    /// Whether it is this instance's. Answered once the other instances' events are in.
    pub answer: oneshot::Sender<bool>,
}

pub(crate) struct Claims {
    /// Tells this process from the others.
    pub holder: u64,
    waiting: Mutex<Vec<Claim>>,
}

impl Claims {
    pub fn new() -> Self {
        let holder = random();
        Self { holder, waiting: Mutex::default() }
    }

    pub fn ask(&self, name: String, lease: Millis) -> oneshot::Receiver<bool> {
        let (answer, answered) = oneshot::channel();
        self.wanted().push(Claim { name, lease, answer });
        answered
    }

    pub fn take(&self) -> Vec<Claim> {
        std::mem::take(&mut self.wanted())
    }

    fn wanted(&self) -> parking_lot::MutexGuard<'_, Vec<Claim>> {
        let mut waiting = self.waiting.lock();
        waiting.retain(|claim| !claim.answer.is_closed());
        waiting
    }
}
