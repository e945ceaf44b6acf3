//! The places that this instance's requests hold under `concurrency`.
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
pub(crate) type Holder = (Arc<str>, Key);

#[derive(Default)]
pub(crate) struct PermitTable {
    state: Mutex<Occupancy>,
    /// There is something to tell the shared store.
    pub changed: Notify,
}

#[derive(Default)]
pub(crate) struct Occupancy {
    held: HashMap<Holder, Held>,
    /// Those for whom the shared store has a wrong number, or an old lease.
    stale: HashSet<Holder>,
}

#[derive(Default)]
struct Held {
    count: u32,
    is_shared: bool,
}

/// The places of one request under `concurrency`. Dropping it gives them up.
#[must_use]
pub struct ConcurrencyPermits(Arc<Ticket>);

struct Ticket {
    table: Arc<PermitTable>,
    taken: Mutex<SmallVec<Holder, 1>>,
}

impl PermitTable {
    pub fn lock(&self) -> MutexGuard<'_, Occupancy> {
        self.state.lock()
    }

    fn release(&self, holder: Holder) {
        let mut state = self.lock();
        let held = state.held.get_mut(&holder).expect("a place that was taken");
        held.count -= 1;
        let is_shared = held.is_shared;
        if held.count == 0 {
            state.held.remove(&holder);
            if state.held.len() < state.held.capacity() / 8 {
                state.held.shrink_to(64);
            }
        }
        if is_shared {
            state.stale.insert(holder);
            self.changed.notify_one();
        }
    }
}

impl Occupancy {
    pub fn count(&self, holder: &Holder) -> u32 {
        self.held.get(holder).map_or(0, |held| held.count)
    }

    /// `is_shared` says that the shared store has counted it.
    pub fn take(&mut self, holder: Holder, permits: &ConcurrencyPermits, is_shared: bool) {
        let held = self.held.entry(holder.clone()).or_default();
        held.count += 1;
        held.is_shared |= is_shared;
        permits.0.taken.lock().push(holder);
    }

    pub fn has_stale(&self) -> bool {
        !self.stale.is_empty()
    }

    pub fn mark_stale(&mut self, holder: Holder) {
        self.stale.insert(holder);
    }

    pub fn renew_all(&mut self) {
        self.stale.extend(self.held.keys().cloned());
    }

    pub fn take_stale(&mut self, most: usize) -> Vec<Holder> {
        self.stale.extract_if(|_| true).take(most).collect()
    }

    /// The number to tell the shared store.
    pub fn report(&mut self, holder: &Holder) -> u32 {
        self.stale.remove(holder);
        self.held.get_mut(holder).map_or(0, |held| {
            held.is_shared = true;
            held.count
        })
    }
}

impl ConcurrencyPermits {
    /// Made before any place is asked for, so that one granted to a request that has been
    /// cancelled meanwhile is given up too.
    pub(crate) fn none_yet(table: &Arc<PermitTable>) -> Self {
        Self(Arc::new(Ticket { table: table.clone(), taken: Mutex::default() }))
    }

    /// The places stay until both are dropped.
    pub(crate) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(crate) fn give_up(&self, holder: &Holder) {
        let mut taken = self.0.taken.lock();
        let Some(position) = taken.iter().position(|own| own == holder) else { return };
        let holder = taken.swap_remove(position);
        drop(taken);
        self.0.table.release(holder);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.taken.get_mut().drain(..).for_each(|holder| self.table.release(holder));
    }
}
