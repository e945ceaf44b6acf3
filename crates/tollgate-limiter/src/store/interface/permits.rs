//! The permits that this instance's requests hold under `concurrency`.
//!
//! A key is here only while it has a request in flight. With a shared store, the driver tells the
//! store these numbers whole, so a report that is lost or repeated does no harm.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};
use smallvec::SmallVec;
use tokio::sync::Notify;
use tollgate_core::rules::Key;

/// A rule's name and a key, which outlast a reload.
pub(crate) type CounterId = (Arc<str>, Key);

#[derive(Default)]
pub(crate) struct PermitTable {
    state: Mutex<Occupancy>,
    /// There is something to tell the shared store.
    pub changed: Notify,
}

#[derive(Default)]
pub(crate) struct Occupancy {
    held: HashMap<CounterId, Held>,
    /// Those for whom the shared store has a wrong number, or an old lease.
    stale: HashSet<CounterId>,
}

#[derive(Default)]
struct Held {
    count: u32,
    is_shared: bool,
}

/// The permits of one request under `concurrency`. Dropping it gives them up.
#[must_use]
pub struct ConcurrencyPermits(Arc<HeldPermits>);

struct HeldPermits {
    table: Arc<PermitTable>,
    taken: Mutex<SmallVec<CounterId, 1>>,
}

impl PermitTable {
    pub fn lock(&self) -> MutexGuard<'_, Occupancy> {
        self.state.lock()
    }

    fn release(&self, counter_id: CounterId) {
        let mut state = self.lock();
        let held = state.held.get_mut(&counter_id).expect("a permit that was taken");
        held.count -= 1;
        let is_shared = held.is_shared;
        if held.count == 0 {
            state.held.remove(&counter_id);
            if state.held.len() < state.held.capacity() / 8 {
                state.held.shrink_to(64);
            }
        }
        if is_shared {
            state.stale.insert(counter_id);
            self.changed.notify_one();
        }
    }
}

impl Occupancy {
    pub fn count(&self, counter_id: &CounterId) -> u32 {
        self.held.get(counter_id).map_or(0, |held| held.count)
    }

    /// `is_shared` says that the shared store has counted it.
    pub fn take(&mut self, counter_id: CounterId, permits: &ConcurrencyPermits, is_shared: bool) {
        let held = self.held.entry(counter_id.clone()).or_default();
        held.count += 1;
        held.is_shared |= is_shared;
        permits.0.taken.lock().push(counter_id);
    }

    pub fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn mark_stale(&mut self, counter_id: CounterId) {
        self.stale.insert(counter_id);
    }

    pub fn renew_all(&mut self) {
        self.stale.extend(self.held.keys().cloned());
    }

    pub fn take_stale(&mut self, most: usize) -> Vec<CounterId> {
        self.stale.extract_if(|_| true).take(most).collect()
    }

    /// The number to tell the shared store.
    pub fn report(&mut self, counter_id: &CounterId) -> u32 {
        self.stale.remove(counter_id);
        self.held.get_mut(counter_id).map_or(0, |held| {
            held.is_shared = true;
            held.count
        })
    }
}

impl ConcurrencyPermits {
    /// Made before any permit is asked for, so that one granted to a request that has been
    /// cancelled meanwhile is given up too.
    pub(crate) fn none_yet(table: &Arc<PermitTable>) -> Self {
        Self(Arc::new(HeldPermits { table: table.clone(), taken: Mutex::default() }))
    }

    /// The permits stay until both are dropped.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn give_up(&self, counter_id: &CounterId) {
        let mut taken = self.0.taken.lock();
        let Some(position) = taken.iter().position(|own| own == counter_id) else { return };
        let counter_id = taken.swap_remove(position);
        drop(taken);
        self.0.table.release(counter_id);
    }
}

impl Drop for HeldPermits {
    fn drop(&mut self) {
        self.taken.get_mut().drain(..).for_each(|counter_id| self.table.release(counter_id));
    }
}
