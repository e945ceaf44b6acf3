//! Sharing `store.max_memory` between rules.
//!
//! A quarter is set aside in equal parts, one for each rule, and the rest goes to whichever asks
//! first. A rule only ever makes room among its own clients.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;

#[derive(Default)]
pub(super) struct Budget(Mutex<Shares>);

#[derive(Default)]
struct Shares {
    cap: usize,
    by_id: HashMap<u64, Share>,
    next_id: u64,
}

#[derive(Default)]
struct Share {
    used: usize,
    reserved: usize,
}

impl Shares {
    fn committed(&self) -> usize {
        self.by_id.values().map(|share| share.used.max(share.reserved)).sum()
    }

    fn share(&mut self, allocation: &Allocation) -> &mut Share {
        self.by_id.entry(allocation.id).or_default()
    }
}

/// One table's part of the budget, given back when it is dropped.
pub(super) struct Allocation {
    budget: Arc<Budget>,
    id: u64,
}

impl Budget {
    pub fn allocate(self: &Arc<Self>) -> Allocation {
        let mut shares = self.0.lock();
        shares.next_id += 1;
        Allocation { budget: self.clone(), id: shares.next_id }
    }

    pub fn share<'a>(&self, cap: usize, allocations: impl Iterator<Item = &'a Allocation> + Clone) {
        let mut shares = self.0.lock();
        shares.cap = cap;
        shares.by_id.values_mut().for_each(|share| share.reserved = 0);
        let reserved = cap / 4 / allocations.clone().count().max(1);
        allocations.for_each(|allocation| shares.share(allocation).reserved = reserved);
    }
}

impl Allocation {
    pub fn used(&self) -> usize {
        self.budget.0.lock().share(self).used
    }

    /// Takes `bytes` more, if the cap allows.
    pub fn try_take(&self, bytes: usize) -> bool {
        let mut shares = self.budget.0.lock();
        let share = shares.share(self);
        let from_pool = (share.used + bytes).saturating_sub(share.used.max(share.reserved));
        let fits = from_pool == 0 || shares.committed() + from_pool <= shares.cap;
        if fits {
            shares.share(self).used += bytes;
        }
        fits
    }

    /// Records a change of size that is not open to refusal.
    pub fn resize(&self, from: usize, to: usize) {
        let mut shares = self.budget.0.lock();
        let share = shares.share(self);
        share.used = share.used + to - from;
    }

    /// Whether this table should give memory back, as after the cap was lowered.
    pub fn is_overdrawn(&self) -> bool {
        let mut shares = self.budget.0.lock();
        let share = shares.share(self);
        share.used > share.reserved && shares.committed() > shares.cap
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.budget.0.lock().by_id.remove(&self.id);
    }
}
