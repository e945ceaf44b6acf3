//! The four algorithms, in exact integer arithmetic.

use serde::{Deserialize, Serialize};

use super::Rate;
use crate::{text::keyword_enum, time::Millis};

/// The wait of a request that costs more than its limit ever holds.
pub const NEVER: Millis = Millis::MAX;

keyword_enum! {
    /// How a limit counts.
    #[derive(Default)]
    Algorithm {
        /// The window opens at the first request and refills whole when it ends.
        #[default]
        Fixed = "fixed",
        /// The previous window counts for the share of it that is still in sight.
        Sliding = "sliding",
        /// Quota comes back steadily.
        TokenBucket = "token-bucket",
        /// Every attempt restarts the window.
        Lockout = "lockout",
    }
}

/// What one client has spent, kept without the limit's size so that a changed limit applies at
/// once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counter {
    /// When the window opened; for a token bucket, when `used` was true.
    pub at: Millis,
    /// Requests in this window; for a token bucket, requests × window, which drains without rounding.
    pub used: u64,
    /// Requests in the window before, for `sliding`.
    pub previous: u32,
}

impl Counter {
    /// Whether nothing is spent.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.used == 0 && self.previous == 0
    }
}

/// One rate under one algorithm, whose methods take a counter that is [advanced](Self::advance) to
/// `now`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limit {
    /// How it counts.
    pub algorithm: Algorithm,
    /// The requests that a window allows.
    pub amount: u32,
    /// The length of the window.
    pub window: Millis,
    /// The most that can be spent at once: `amount`, or a token bucket's `burst`.
    pub capacity: u32,
}

impl Limit {
    /// A limit whose capacity is its amount.
    pub fn new(algorithm: Algorithm, Rate { amount, window }: Rate) -> Self {
        Self { algorithm, amount, window, capacity: amount }
    }

    /// The amount and the window.
    pub fn rate(&self) -> Rate {
        Rate { amount: self.amount, window: self.window }
    }

    /// The same limit at another rate, with a burst that keeps its share of the amount.
    pub fn at_rate(&self, Rate { amount, window }: Rate) -> Self {
        let capacity = (u64::from(self.capacity) * u64::from(amount)).div_ceil(self.amount.into());
        Self { amount, window, capacity: capacity.min(u32::MAX.into()) as u32, ..*self }
    }

    /// Whether every product in the arithmetic stays exact in a double, the only number that
    /// a Redis script has.
    pub(crate) fn is_exact(&self) -> bool {
        let largest = u128::from(self.amount.max(self.capacity)) * u128::from(self.window);
        matches!(self.algorithm, Algorithm::Fixed | Algorithm::Lockout) || largest < 1 << 52
    }

    /// The counter as it stands at `now`, which gives nothing back if the clock went back.
    #[inline]
    pub fn advance(&self, counter: Counter, now: Millis) -> Counter {
        let elapsed = now.saturating_sub(counter.at);
        let fresh = Counter { at: now, used: 0, previous: 0 };
        match self.algorithm {
            Algorithm::TokenBucket => Counter {
                at: now.max(counter.at),
                used: counter.used.saturating_sub(elapsed.saturating_mul(self.amount.into())),
                previous: 0,
            },
            _ if counter.is_empty() => fresh,
            _ if elapsed < self.window => counter,
            Algorithm::Sliding if counter.used > 0 && elapsed < 2 * self.window => {
                Counter { at: counter.at + self.window, used: 0, previous: counter.used as u32 }
            }
            _ => fresh,
        }
    }

    /// How many requests count against the limit, rounded up.
    #[inline]
    pub fn spent(&self, counter: Counter, now: Millis) -> u64 {
        match self.algorithm {
            Algorithm::Fixed | Algorithm::Lockout => counter.used,
            Algorithm::TokenBucket => counter.used.div_ceil(self.window),
            Algorithm::Sliding => {
                let in_sight = u64::from(counter.previous).saturating_mul(self.rest(counter, now));
                counter.used + in_sight.div_ceil(self.window)
            }
        }
    }

    /// How many more requests fit.
    #[inline]
    pub fn remaining(&self, counter: Counter, now: Millis) -> u32 {
        u64::from(self.capacity).saturating_sub(self.spent(counter, now)) as u32
    }

    /// How long until `cost` fits, given that it does not fit now.
    #[inline]
    pub fn wait(&self, counter: Counter, cost: u32, now: Millis) -> Millis {
        let Some(room) = self.capacity.checked_sub(cost).map(u64::from) else { return NEVER };
        let rest = self.rest(counter, now);
        match self.algorithm {
            Algorithm::Fixed => rest,
            Algorithm::Lockout => self.window,
            Algorithm::TokenBucket => {
                (counter.used - room * self.window).div_ceil(self.amount.into())
            }
            Algorithm::Sliding => match room.checked_sub(counter.used) {
                Some(spare) => rest - spare * self.window / u64::from(counter.previous),
                None => rest + self.window - room * self.window / counter.used,
            },
        }
    }

    /// How long until the window ends, or the bucket is full again.
    #[inline]
    pub fn reset(&self, counter: Counter, now: Millis) -> Millis {
        match self.algorithm {
            Algorithm::TokenBucket => counter.used.div_ceil(self.amount.into()),
            _ => self.rest(counter, now),
        }
    }

    /// The counter after an attempt that spent `cost`, which is 0 for a refusal.
    #[inline]
    pub fn record(&self, mut counter: Counter, cost: u32, now: Millis) -> Counter {
        counter.used = counter.used.saturating_add(u64::from(cost).saturating_mul(self.unit()));
        if self.algorithm == Algorithm::Lockout {
            counter.at = counter.at.max(now);
        }
        counter
    }

    /// Gives back a charge, but only from the window that it was made in.
    pub fn refund(
        &self,
        mut counter: Counter,
        cost: u32,
        charged_at: Millis,
        now: Millis,
    ) -> Counter {
        let elapsed = now.saturating_sub(charged_at);
        if self.algorithm == Algorithm::TokenBucket {
            let drained = elapsed.saturating_mul(self.amount.into());
            let left = (u64::from(cost) * self.window).saturating_sub(drained);
            counter.used = counter.used.saturating_sub(left);
        } else if counter.at <= charged_at
            || self.algorithm == Algorithm::Lockout && elapsed < self.window
        {
            counter.used = counter.used.saturating_sub(cost.into());
        } else if counter.at <= charged_at + self.window {
            counter.previous = counter.previous.saturating_sub(cost);
        }
        counter
    }

    /// What `record` was given, as far as a verdict depends on it.
    pub fn before(&self, counter: Counter, cost: u32) -> Counter {
        Counter { used: counter.used.saturating_sub(u64::from(cost) * self.unit()), ..counter }
    }

    /// What one request adds to `used`.
    #[inline]
    fn unit(&self) -> u64 {
        if self.algorithm == Algorithm::TokenBucket { self.window } else { 1 }
    }

    /// A counter that was kept under `old`, restated for this limit with the count so far.
    pub fn adopt(&self, old: &Limit, counter: Counter, now: Millis) -> Counter {
        let is_bucket = |limit: &Limit| limit.algorithm == Algorithm::TokenBucket;
        if old.algorithm == self.algorithm && (old.window == self.window || !is_bucket(old)) {
            return self.advance(counter, now);
        }
        let spent = u32::try_from(old.spent(counter, now)).unwrap_or(u32::MAX);
        let at = if is_bucket(self) { now } else { counter.at };
        self.advance(self.record(Counter { at, ..Counter::default() }, spent, at), now)
    }

    #[inline]
    fn rest(&self, counter: Counter, now: Millis) -> Millis {
        self.window.saturating_sub(now.saturating_sub(counter.at))
    }
}
