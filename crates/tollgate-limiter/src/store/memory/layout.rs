//! How one client's counters for a rule are packed into words.

use tollgate_core::{
    algorithms::{Algorithm, Counter, Limit, Standing},
    time::Millis,
};

use crate::store::interface::counters::CounterValues;

/// A narrow counter is one word: 42 bits of time, good until 2109, and 22 of count.
const COUNT_BITS: u32 = 22;
const MAX_NARROW_COUNT: u64 = (1 << COUNT_BITS) - 1;

#[derive(Debug, PartialEq)]
pub(super) struct Layout {
    pub limits: Vec<Limit>,
    /// What an ordinary request costs: a client that cannot pay it is being refused.
    pub cost: u32,
    /// Two words a counter.
    wide: bool,
    /// A refusal changes the counters too.
    records_refusals: bool,
    /// Narrow fixed windows, the usual case, for which the same code is compiled a second time.
    pub is_plain: bool,
}

/// What would be lost with an entry. The least goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Worth {
    Expired,
    /// The largest share of a limit that is spent, then how new the window is.
    Counting(u64, Millis),
    Refusing,
}

impl Layout {
    pub fn new(limits: Vec<Limit>, cost: u32) -> Self {
        let uses = |algorithm| limits.iter().any(|limit| limit.algorithm == algorithm);
        let wide = uses(Algorithm::Sliding)
            || uses(Algorithm::TokenBucket)
            || limits.iter().any(|limit| u64::from(limit.capacity) > MAX_NARROW_COUNT);
        let records_refusals = uses(Algorithm::Lockout);
        Self { records_refusals, is_plain: !wide && !records_refusals, limits, cost, wide }
    }

    /// The same packing, for an account's own limits.
    pub fn with_limits(&self, limits: Vec<Limit>) -> Self {
        Self { limits, ..*self }
    }

    /// Words in one client's counters.
    #[inline]
    pub fn width(&self) -> usize {
        self.limits.len() << usize::from(self.wide)
    }

    #[inline]
    pub fn records_refusals(&self) -> bool {
        self.records_refusals
    }

    #[inline(always)]
    fn limit<const PLAIN: bool>(limit: &Limit) -> Limit {
        if PLAIN { Limit { algorithm: Algorithm::Fixed, ..*limit } } else { *limit }
    }

    #[inline(always)]
    fn read<const PLAIN: bool>(&self, words: &[u64], tier: usize, now: Millis) -> Counter {
        let limit = Self::limit::<PLAIN>(&self.limits[tier]);
        let stored = if PLAIN || !self.wide {
            Counter {
                at: words[tier] >> COUNT_BITS,
                used: words[tier] & MAX_NARROW_COUNT,
                previous: 0,
            }
        } else if limit.algorithm == Algorithm::Sliding {
            let counts = words[2 * tier + 1];
            Counter {
                at: words[2 * tier],
                used: u64::from(counts as u32),
                previous: (counts >> 32) as u32,
            }
        } else {
            Counter { at: words[2 * tier], used: words[2 * tier + 1], previous: 0 }
        };
        limit.advance(stored, now)
    }

    #[inline(always)]
    fn write<const PLAIN: bool>(&self, words: &mut [u64], tier: usize, counter: Counter) {
        if !PLAIN && self.wide {
            words[2 * tier] = counter.at;
            words[2 * tier + 1] = counter.used | u64::from(counter.previous) << 32;
        } else {
            words[tier] = counter.at << COUNT_BITS | counter.used.min(MAX_NARROW_COUNT);
        }
    }

    /// Each limit, with its counter as it stands at `now`.
    #[inline(always)]
    fn counters<const PLAIN: bool>(
        &self,
        words: &[u64],
        now: Millis,
    ) -> impl Iterator<Item = (Limit, Counter)> {
        let limits = self.limits.iter().enumerate();
        limits.map(
            #[inline(always)]
            move |(tier, limit)| {
                (Self::limit::<PLAIN>(limit), self.read::<PLAIN>(words, tier, now))
            },
        )
    }

    pub fn read_all(&self, words: &[u64], now: Millis) -> CounterValues {
        CounterValues { tiers: self.counters::<false>(words, now).collect(), at: now }
    }

    pub fn write_all(&self, words: &mut [u64], counters: impl Iterator<Item = Counter>) {
        counters.enumerate().for_each(|(tier, counter)| self.write::<false>(words, tier, counter));
    }

    pub fn assess(&self, words: &[u64], cost: u32, now: Millis) -> Standing {
        Standing::assess(self.counters::<false>(words, now), cost, now)
    }

    /// Records an attempt that spent `cost`, which is 0 for a refusal.
    pub fn record(&self, words: &mut [u64], cost: u32, now: Millis) {
        self.record_as::<false>(words, cost, now);
    }

    #[inline(always)]
    fn record_as<const PLAIN: bool>(&self, words: &mut [u64], cost: u32, now: Millis) {
        for (tier, limit) in self.limits.iter().enumerate() {
            let counter =
                Self::limit::<PLAIN>(limit).record(self.read::<PLAIN>(words, tier, now), cost, now);
            self.write::<PLAIN>(words, tier, counter);
        }
    }

    pub fn refund(&self, words: &mut [u64], cost: u32, charged_at: Millis, now: Millis) {
        for (tier, limit) in self.limits.iter().enumerate() {
            let counter = limit.refund(self.read::<false>(words, tier, now), cost, charged_at, now);
            self.write::<false>(words, tier, counter);
        }
    }

    /// `assess` and `record` in one, for a layout that `is_plain`.
    #[inline(always)]
    pub fn decide_plainly(&self, words: &mut [u64], cost: u32, now: Millis) -> Standing {
        // With a known length the loops unroll, and each counter is read once.
        match self.limits.len() {
            1 => self.assess_and_record(&mut words[..1], cost, now),
            2 => self.assess_and_record(&mut words[..2], cost, now),
            _ => self.assess_and_record(words, cost, now),
        }
    }

    #[inline(always)]
    fn assess_and_record(&self, words: &mut [u64], cost: u32, now: Millis) -> Standing {
        let standing = Standing::assess(self.counters::<true>(words, now), cost, now);
        if !standing.refused {
            self.record_as::<true>(words, cost, now);
        }
        standing
    }

    #[inline]
    pub fn is_expired(&self, words: &[u64], now: Millis) -> bool {
        self.counters::<false>(words, now).all(|(_, counter)| counter.is_empty())
    }

    pub fn worth(&self, words: &[u64], now: Millis) -> Worth {
        let worth = |(limit, counter): (Limit, Counter)| match limit.spent(counter, now) {
            0 => Worth::Expired,
            _ if limit.remaining(counter, now) < self.cost => Worth::Refusing,
            spent => Worth::Counting((spent << 32) / u64::from(limit.capacity), counter.at),
        };
        self.counters::<false>(words, now).map(worth).max().unwrap_or(Worth::Expired)
    }

    /// Restates counters that were packed by `old`.
    pub fn adopt(
        &self,
        old: &Self,
        lineage: &[Option<usize>],
        from: &[u64],
        to: &mut [u64],
        now: Millis,
    ) {
        for (tier, (limit, source)) in self.limits.iter().zip(lineage).enumerate() {
            if let Some(source) = *source {
                self.write::<false>(
                    to,
                    tier,
                    limit.adopt(&old.limits[source], old.read::<false>(from, source, now), now),
                );
            }
        }
    }
}
