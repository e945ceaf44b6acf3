//! All the clients of one rule.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tollgate_core::time::Millis;

use super::{budget::Allocation, layout::Layout, shard::Shard};
use crate::support::clock::Clock;

/// Part of the snapshot format.
pub(super) const SHARDS: usize = 64;
/// How much of a shard a sweep goes through before it lets requests in.
const SWEEP_STEP: usize = 2048;

/// How full one rule's table is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TableUsage {
    /// The keys that have counters.
    pub clients: usize,
    /// What the table takes of `store.max_memory`.
    pub bytes: usize,
    /// Live counters dropped to make room.
    pub evictions: u64,
    /// Requests charged to a shared counter because nothing could be dropped.
    pub overflows: u64,
}

/// Aligned so that no two locks share a cache line.
#[repr(align(64))]
struct Aligned(Mutex<Shard>);

pub(super) struct RuleTable {
    shards: Box<[Aligned; SHARDS]>,
    allocation: Allocation,
}

pub(super) fn shard_of(fingerprint: u64) -> usize {
    fingerprint as usize % SHARDS
}

impl RuleTable {
    pub fn new(layout: &Arc<Layout>, allocation: Allocation) -> Self {
        Self {
            shards: Box::new(std::array::from_fn(|_| {
                Aligned(Mutex::new(Shard::new(layout.clone())))
            })),
            allocation,
        }
    }

    pub fn allocation(&self) -> &Allocation {
        &self.allocation
    }

    #[inline]
    pub fn lock(&self, shard: usize) -> MutexGuard<'_, Shard> {
        self.shards[shard].0.lock()
    }

    /// Only a reload changes a shard's layout, so a request that it overtakes cannot undo it.
    pub fn conform(&self, layout: &Arc<Layout>, now: Millis) {
        (0..SHARDS).for_each(|shard| self.lock(shard).conform(layout, now, &self.allocation));
    }

    pub fn sweep(&self, clock: &Clock) {
        for index in 0..SHARDS {
            let mut shard = self.lock(index);
            let mut start = 0;
            while start < shard.slots.capacity() {
                shard.expire(start..start + SWEEP_STEP, clock.now());
                start += SWEEP_STEP;
                MutexGuard::bump(&mut shard);
            }
            shard.tidy(clock.now(), &self.allocation);
        }
    }

    pub fn changes(&self) -> u64 {
        (0..SHARDS).map(|shard| self.lock(shard).changes).sum()
    }

    pub fn usage(&self) -> TableUsage {
        let mut usage = TableUsage { bytes: self.allocation.used(), ..TableUsage::default() };
        for shard in (0..SHARDS).map(|shard| self.lock(shard)) {
            usage.clients += shard.slots.len();
            usage.evictions += shard.evictions;
            usage.overflows += shard.overflows;
        }
        usage
    }
}
