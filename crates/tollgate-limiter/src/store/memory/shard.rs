//! One lock's worth of a rule's clients, and what happens when there is no room for another.

use std::{collections::HashMap, ops::Range, sync::Arc};

use tollgate_core::{
    algorithms::{Counter, Limit, Standing},
    rules::{Check, MAX_TIERS},
    time::Millis,
};

use super::{
    budget::Allocation,
    layout::{Layout, Worth},
    slots::Slots,
};
use crate::store::interface::{
    counters::CounterValues,
    reload::{limits_in_force, nearest_tier},
};

const EMPTY: [u64; 2 * MAX_TIERS] = [0; 2 * MAX_TIERS];

/// An entry is dropped only if it is the least of this many that could go, among the slots
/// searched. With fewer, newcomers would push each other out before any reached its limit.
const CANDIDATES: usize = 8;
const SLOTS_SEARCHED: usize = 96;

const SLOTS_PER_OVERFLOW_CELL: usize = 16;
const FEWEST_OVERFLOW_CELLS: usize = 16;

pub(super) struct Shard {
    pub layout: Arc<Layout>,
    /// For the few clients with limits of their own, by fingerprint.
    pub own_layouts: HashMap<u64, Arc<Layout>>,
    pub slots: Slots,
    /// Counters shared by the newcomers that found no room; empty until one did not.
    pub overflow: Vec<u64>,
    /// The budget said no, and is not asked again until the next sweep.
    pub cannot_grow: bool,
    pub changes: u64,
    pub evictions: u64,
    pub overflows: u64,
}

/// What a table of this size counts for in the budget, with the overflow cells that it may need.
fn footprint(capacity: usize, layout: &Layout) -> usize {
    size_of::<u64>()
        * (capacity * (layout.width() + 1) + capacity / SLOTS_PER_OVERFLOW_CELL * layout.width())
}

impl Shard {
    pub fn new(layout: Arc<Layout>) -> Self {
        Self {
            layout,
            own_layouts: HashMap::new(),
            slots: Slots::default(),
            overflow: Vec::new(),
            cannot_grow: false,
            changes: 0,
            evictions: 0,
            overflows: 0,
        }
    }

    /// Sets the limits that a client is judged by from now on, in sweeps too. Here and below,
    /// `planned` is the layout under the request's own policy, which a reload may have replaced.
    #[inline]
    pub fn hold_to(&mut self, fingerprint: u64, own_limits: Option<&[Limit]>, requested: &Layout) {
        if own_limits.is_some() || !self.own_layouts.is_empty() {
            self.set_layout(fingerprint, own_limits, requested);
        }
    }

    #[inline(never)]
    fn set_layout(&mut self, fingerprint: u64, own_limits: Option<&[Limit]>, requested: &Layout) {
        let Some(own) = own_limits else { return drop(self.own_layouts.remove(&fingerprint)) };
        let limits = limits_in_force(own, &requested.limits, &self.layout.limits);
        if limits.clone().ne(self.layout_of(fingerprint).limits.iter().copied()) {
            self.own_layouts.insert(fingerprint, self.layout.with_limits(limits.collect()).into());
        }
    }

    pub fn layout_of(&self, fingerprint: u64) -> &Arc<Layout> {
        self.own_layouts.get(&fingerprint).unwrap_or(&self.layout)
    }

    /// A client's layout, and its counters in `slot`.
    fn entry_mut(&mut self, fingerprint: u64, slot: usize) -> (&Layout, &mut [u64]) {
        (self.own_layouts.get(&fingerprint).unwrap_or(&self.layout), self.slots.counters_mut(slot))
    }

    /// Judges a request that has no other check, and charges it if it passes.
    #[inline(always)]
    pub fn decide(
        &mut self,
        fingerprint: u64,
        check: &Check,
        requested: &Layout,
        now: Millis,
        allocation: &Allocation,
    ) -> Standing {
        match self.slots.find(fingerprint) {
            Some(slot)
                if std::ptr::eq(&*self.layout, requested)
                    && requested.is_plain
                    && check.own_limits.is_none()
                    && self.overflow.is_empty()
                    && self.own_layouts.is_empty() =>
            {
                let standing =
                    requested.decide_plainly(self.slots.counters_mut(slot), check.cost, now);
                self.changes += u64::from(!standing.refused);
                standing
            }
            slot => {
                // Field by field, or the usual arm's answer goes through memory too, and stalls.
                let Standing { refused, shared, tier, limit, remaining, reset, .. } =
                    self.decide_in_steps(fingerprint, slot, check, requested, now, allocation);
                Standing {
                    refused,
                    shared,
                    tier,
                    limit,
                    remaining,
                    reset,
                    at: now,
                    ..Standing::default()
                }
            }
        }
    }

    #[inline(never)]
    fn decide_in_steps(
        &mut self,
        fingerprint: u64,
        slot: Option<usize>,
        check: &Check,
        requested: &Layout,
        now: Millis,
        allocation: &Allocation,
    ) -> Standing {
        self.hold_to(fingerprint, check.own_limits.as_deref(), requested);
        let standing = self.assess(fingerprint, slot, check.cost, requested, now);
        let spent = if standing.refused { 0 } else { check.cost };
        self.record(fingerprint, slot, spent, now, allocation);
        standing
    }

    /// Judges a request without changing anything. `slot` is what `slots.find` gave.
    #[inline]
    pub fn assess(
        &self,
        fingerprint: u64,
        slot: Option<usize>,
        cost: u32,
        requested: &Layout,
        now: Millis,
    ) -> Standing {
        let cell = self.live_cell(fingerprint, now);
        let shared = cell.is_some();
        let counters = match (slot, cell) {
            (Some(slot), _) => self.slots.counters(slot),
            (None, Some(cell)) => &self.overflow[cell],
            (None, None) => &EMPTY,
        };
        let mut standing = self.layout_of(fingerprint).assess(counters, cost, now);
        if !std::ptr::eq(&*self.layout, requested) {
            let named = &self.layout.limits[usize::from(standing.tier)];
            standing.tier = nearest_tier(&requested.limits, named);
        }
        Standing { shared, ..standing }
    }

    /// Records an attempt that spent `cost`, which is 0 for a refusal.
    #[inline]
    pub fn record(
        &mut self,
        fingerprint: u64,
        slot: Option<usize>,
        cost: u32,
        now: Millis,
        allocation: &Allocation,
    ) {
        if cost == 0 && !self.layout.records_refusals() {
            return;
        }
        self.changes += 1;
        match slot {
            Some(slot) => {
                let (layout, counters) = self.entry_mut(fingerprint, slot);
                layout.record(counters, cost, now);
            }
            None => self.record_newcomer(fingerprint, cost, now, allocation),
        }
    }

    #[inline(never)]
    fn record_newcomer(
        &mut self,
        fingerprint: u64,
        cost: u32,
        now: Millis,
        allocation: &Allocation,
    ) {
        // A refusal must not restart a shared lockout, or strangers would keep it alive for ever.
        if cost == 0 {
            return;
        }
        let cell = self.live_cell(fingerprint, now);
        if self.make_room(fingerprint, now, allocation) {
            let slot = self.slots.insert(fingerprint);
            // It may have been counted there while there was no room.
            if let Some(cell) = cell {
                self.slots.counters_mut(slot).copy_from_slice(&self.overflow[cell]);
            }
            let (layout, counters) = self.entry_mut(fingerprint, slot);
            return layout.record(counters, cost, now);
        }
        if self.overflow.is_empty() {
            let cells =
                (self.slots.capacity() / SLOTS_PER_OVERFLOW_CELL).max(FEWEST_OVERFLOW_CELLS);
            self.overflow = vec![0; cells * self.layout.width()];
        }
        self.overflows += 1;
        let cell = self.cell(fingerprint);
        self.layout.record(&mut self.overflow[cell], cost, now);
    }

    /// A charge to a shared counter stays.
    pub fn refund(&mut self, fingerprint: u64, cost: u32, charged_at: Millis, now: Millis) {
        if let Some(slot) = self.slots.find(fingerprint) {
            let (layout, counters) = self.entry_mut(fingerprint, slot);
            layout.refund(counters, cost, charged_at, now);
            self.changes += 1;
        }
    }

    /// A client's own counters as they stand.
    pub fn recall(&self, fingerprint: u64, now: Millis) -> CounterValues {
        self.layout_of(fingerprint).read_all(
            self.slots.find(fingerprint).map_or(&EMPTY, |slot| self.slots.counters(slot)),
            now,
        )
    }

    /// The reads of a value under `distinct`, whose marker has one tier.
    pub fn reads(&self, fingerprint: u64, now: Millis) -> Counter {
        self.recall(fingerprint, now).tiers[0].1
    }

    /// Replaces a client's counters, if there is room for them.
    pub fn remember(
        &mut self,
        fingerprint: u64,
        counters: impl Iterator<Item = Counter>,
        now: Millis,
        allocation: &Allocation,
    ) {
        let slot = match self.slots.find(fingerprint) {
            Some(slot) => slot,
            None if self.make_room(fingerprint, now, allocation) => self.slots.insert(fingerprint),
            None => return,
        };
        self.layout.write_all(self.slots.counters_mut(slot), counters);
        self.changes += 1;
    }

    fn cell(&self, fingerprint: u64) -> Range<usize> {
        let width = self.layout.width();
        let start = (fingerprint >> 8) as usize % (self.overflow.len() / width) * width;
        start..start + width
    }

    #[inline]
    fn live_cell(&self, fingerprint: u64, now: Millis) -> Option<Range<usize>> {
        let cell = (!self.overflow.is_empty()).then(|| self.cell(fingerprint))?;
        (!self.layout.is_expired(&self.overflow[cell.clone()], now)).then_some(cell)
    }

    fn make_room(&mut self, fingerprint: u64, now: Millis, allocation: &Allocation) -> bool {
        if let Some(capacity) = self.slots.wanted_capacity().filter(|_| !self.cannot_grow) {
            self.grow(capacity, now, allocation);
        }
        self.slots.has_room() || self.evict_near(fingerprint, now)
    }

    fn grow(&mut self, capacity: usize, now: Millis, allocation: &Allocation) {
        let (before, after) = (self.footprint(), footprint(capacity, &self.layout));
        if before == 0 {
            allocation.resize(0, after);
        } else if !allocation.try_take(after - before) {
            self.cannot_grow = true;
            return;
        }
        self.rehash(capacity, now);
    }

    /// Dropping close to where the newcomer goes keeps the table evenly filled.
    fn evict_near(&mut self, fingerprint: u64, now: Millis) -> bool {
        let slots = std::iter::successors(Some(self.slots.home(fingerprint)), |slot| {
            Some(self.slots.next(*slot))
        });
        let candidates = slots
            .take(SLOTS_SEARCHED.min(self.slots.capacity()))
            .filter(|slot| self.slots.fingerprint(*slot) != 0)
            .map(|slot| {
                (
                    self.layout_of(self.slots.fingerprint(slot))
                        .worth(self.slots.counters(slot), now),
                    slot,
                )
            })
            .filter(|(worth, _)| *worth != Worth::Refusing)
            .take(CANDIDATES);
        let mut count = 0;
        let Some((worth, slot)) = candidates.inspect(|_| count += 1).min() else { return false };
        if worth != Worth::Expired {
            if count < CANDIDATES.min(self.slots.len() / 2) {
                return false;
            }
            self.evictions += 1;
        }
        self.slots.remove(slot);
        true
    }

    pub fn footprint(&self) -> usize {
        footprint(self.slots.capacity(), &self.layout)
    }

    pub fn rehash(&mut self, capacity: usize, now: Millis) {
        let old = std::mem::replace(&mut self.slots, Slots::new(capacity, self.layout.width()));
        for (fingerprint, counters) in old.entries() {
            if !self.layout_of(fingerprint).is_expired(counters, now) {
                let slot = self.slots.insert(fingerprint);
                self.slots.counters_mut(slot).copy_from_slice(counters);
            }
        }
    }
}
