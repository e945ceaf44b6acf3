//! A hash table whose entries are a fingerprint and a run of words, all in one array.
//!
//! A general table keeps a fixed type and separate control bytes, and doubles as it grows. Here the
//! width follows the rule, a look-up touches one place in memory, and growth is in small steps.

/// Linear probing. A fingerprint of 0 marks a free slot, and there is always one.
#[derive(Default)]
pub(super) struct Slots {
    words: Vec<u64>,
    /// Words in a slot, with its fingerprint.
    stride: usize,
    capacity: usize,
    len: usize,
}

impl Slots {
    pub const SMALLEST: usize = 8;
    const SPARSE_UP_TO: usize = 64;

    pub fn new(capacity: usize, width: usize) -> Self {
        Self { words: vec![0; capacity * (width + 1)], stride: width + 1, capacity, len: 0 }
    }

    /// A capacity that holds `len` entries with room to grow by a third.
    pub fn capacity_for(len: usize) -> usize {
        (len * 5 / 3).max(Self::SMALLEST)
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Probes get long past four fifths.
    pub fn has_room(&self) -> bool {
        self.len < self.capacity * 4 / 5
    }

    /// The size to grow to, if it is time. A small table is kept sparse, which costs little memory
    /// and spares a look-up its second probe.
    pub fn wanted_capacity(&self) -> Option<usize> {
        let is_crowded = self.capacity < Self::SPARSE_UP_TO && self.len >= self.capacity / 3;
        let doubled = (2 * self.capacity).clamp(Self::SMALLEST, Self::SPARSE_UP_TO);
        if is_crowded {
            Some(doubled)
        } else {
            (!self.has_room()).then(|| Self::capacity_for(self.len + 1))
        }
    }

    pub fn raw(&self) -> &[u64] {
        &self.words
    }

    #[inline]
    pub fn home(&self, fingerprint: u64) -> usize {
        ((u128::from(fingerprint) * self.capacity as u128) >> 64) as usize
    }

    #[inline]
    pub fn next(&self, slot: usize) -> usize {
        if slot + 1 == self.capacity { 0 } else { slot + 1 }
    }

    #[inline]
    pub fn fingerprint(&self, slot: usize) -> u64 {
        self.words[slot * self.stride]
    }

    #[inline]
    pub fn counters(&self, slot: usize) -> &[u64] {
        &self.words[slot * self.stride + 1..(slot + 1) * self.stride]
    }

    #[inline]
    pub fn counters_mut(&mut self, slot: usize) -> &mut [u64] {
        &mut self.words[slot * self.stride + 1..(slot + 1) * self.stride]
    }

    #[inline]
    pub fn find(&self, fingerprint: u64) -> Option<usize> {
        let mut slot = self.home(fingerprint);
        loop {
            match *self.words.get(slot * self.stride)? {
                found if found == fingerprint => return Some(slot),
                0 => return None,
                _ => slot = self.next(slot),
            }
        }
    }

    /// Adds a fingerprint that is not here yet, with empty counters. There must be room.
    pub fn insert(&mut self, fingerprint: u64) -> usize {
        let mut slot = self.home(fingerprint);
        while self.fingerprint(slot) != 0 {
            slot = self.next(slot);
        }
        self.words[slot * self.stride] = fingerprint;
        self.len += 1;
        slot
    }

    /// Later entries move back to close the gap, so `slot` may then hold another.
    pub fn remove(&mut self, slot: usize) {
        let distance = |from: usize, to: usize, capacity| {
            if to >= from { to - from } else { to + capacity - from }
        };
        let (mut gap, mut probe) = (slot, self.next(slot));
        while self.fingerprint(probe) != 0 {
            let home = self.home(self.fingerprint(probe));
            if distance(home, probe, self.capacity) >= distance(gap, probe, self.capacity) {
                self.words
                    .copy_within(probe * self.stride..(probe + 1) * self.stride, gap * self.stride);
                gap = probe;
            }
            probe = self.next(probe);
        }
        self.words[gap * self.stride..(gap + 1) * self.stride].fill(0);
        self.len -= 1;
    }

    pub fn entries(&self) -> impl Iterator<Item = (u64, &[u64])> {
        self.words
            .chunks_exact(self.stride.max(1))
            .filter(|entry| entry[0] != 0)
            .map(|entry| (entry[0], &entry[1..]))
    }
}
