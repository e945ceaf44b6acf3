//! What happens to a shard between requests: reloads, restarts and sweeps.

use std::{ops::Range, sync::Arc};

use tollgate_core::time::Millis;

use super::{
    budget::Allocation,
    layout::{Layout, Worth},
    shard::Shard,
    slots::Slots,
};
use crate::store::interface::reload::lineage;

impl Shard {
    /// Restates every counter for a rule whose limits have changed.
    #[cold]
    pub fn conform(&mut self, layout: &Arc<Layout>, now: Millis, allocation: &Allocation) {
        let before = self.footprint();
        let old = std::mem::replace(&mut self.layout, layout.clone());
        self.cannot_grow = false;
        if old == *layout {
            return;
        }
        let own_layouts = std::mem::take(&mut self.own_layouts);
        if before == 0 && self.overflow.is_empty() {
            return;
        }
        let sources = lineage(&layout.limits, &old.limits);
        let new_slots = Slots::new(self.slots.capacity(), layout.width());
        for (fingerprint, counters) in std::mem::replace(&mut self.slots, new_slots).entries() {
            let slot = self.slots.insert(fingerprint);
            let old = own_layouts.get(&fingerprint).unwrap_or(&old);
            layout.adopt(old, &sources, counters, self.slots.counters_mut(slot), now);
        }
        let new_cells = vec![0; self.overflow.len() / old.width() * layout.width()];
        let old_cells = std::mem::replace(&mut self.overflow, new_cells);
        for (from, to) in
            old_cells.chunks(old.width()).zip(self.overflow.chunks_mut(layout.width()))
        {
            layout.adopt(&old, &sources, from, to, now);
        }
        self.changes += 1;
        allocation.resize(before, self.footprint());
    }

    /// Fills an empty shard from a snapshot, in which each entry is its fingerprint and counters.
    pub fn restore(
        &mut self,
        layout: Arc<Layout>,
        entries: &[u64],
        overflow: Vec<u64>,
        allocation: &Allocation,
    ) {
        let entries = entries.chunks_exact(layout.width() + 1);
        // As tight as a table gets, so that one that filled the cap fits under it again.
        self.slots = Slots::new((entries.len() * 5 / 4 + 2).max(Slots::SMALLEST), layout.width());
        for entry in entries {
            let slot = self.slots.insert(entry[0]);
            self.slots.counters_mut(slot).copy_from_slice(&entry[1..]);
        }
        (self.layout, self.overflow) = (layout, overflow);
        allocation.resize(0, self.footprint());
    }

    /// Frees the expired entries in a range of slots.
    pub fn expire(&mut self, slots: Range<usize>, now: Millis) {
        for slot in slots.start..slots.end.min(self.slots.capacity()) {
            while self.slots.fingerprint(slot) != 0
                && self
                    .layout_of(self.slots.fingerprint(slot))
                    .is_expired(self.slots.counters(slot), now)
            {
                self.slots.remove(slot);
            }
        }
    }

    /// Gives back memory that is no longer needed, or that the cap no longer allows.
    pub fn tidy(&mut self, now: Millis, allocation: &Allocation) {
        self.cannot_grow = false;
        self.own_layouts.retain(|fingerprint, _| self.slots.find(*fingerprint).is_some());
        if self
            .overflow
            .chunks(self.layout.width().max(1))
            .all(|cell| self.layout.is_expired(cell, now))
        {
            self.overflow = Vec::new();
        }
        let before = self.footprint();
        let is_overdrawn = self.slots.capacity() > Slots::SMALLEST && allocation.is_overdrawn();
        if is_overdrawn {
            self.shed(now);
        }
        let capacity =
            if self.slots.len() == 0 { 0 } else { Slots::capacity_for(self.slots.len()) };
        if capacity < self.slots.capacity() / if is_overdrawn { 1 } else { 4 } {
            self.rehash(capacity, now);
            allocation.resize(before, self.footprint());
        }
    }

    /// Drops the half of the entries that matter least, but none that is being refused.
    fn shed(&mut self, now: Millis) {
        let mut ranked: Vec<_> = self
            .slots
            .entries()
            .map(|(key, counters)| (self.layout_of(key).worth(counters, now), key))
            .collect();
        ranked.sort_unstable();
        ranked.truncate(ranked.len() / 2);
        for (_, fingerprint) in ranked.into_iter().filter(|(worth, _)| *worth != Worth::Refusing) {
            self.slots.remove(self.slots.find(fingerprint).expect("just listed"));
            self.evictions += 1;
        }
    }
}
