//! How long something takes, as a histogram.

use std::time::Duration;

/// Counts of durations, by the first of [`BOUNDS`](Self::BOUNDS) that each is within.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timings {
    /// The last is for what passes every bound.
    pub counts: [u64; Self::BOUNDS.len() + 1],
    /// The sum of all the durations.
    pub total: Duration,
}

impl Timings {
    /// In microseconds.
    pub const BOUNDS: [u64; 16] = [
        1, 5, 25, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000,
        500_000, 1_000_000,
    ];

    /// Counts a duration `times` times.
    pub fn record(&mut self, time: Duration, times: u32) {
        let bucket = Self::BOUNDS.partition_point(|bound| Duration::from_micros(*bound) < time);
        self.counts[bucket] += u64::from(times);
        self.total = self.total.saturating_add(time.saturating_mul(times));
    }
}
