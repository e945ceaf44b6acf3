//! What each client attempted under a rule, and the limit that would have let it all through.

use serde::Serialize;
use smallvec::SmallVec;
use tollgate_core::{
    algorithms::{Algorithm, Counter, Limit, Rate},
    time::{Millis, Period},
};

/// For each of a rule's limits, a counter that refuses nothing, and the highest that it stood.
#[derive(Default)]
pub struct Peaks(SmallVec<(Counter, u64), 2>);

impl Peaks {
    /// A refunded attempt needs room, and then leaves none taken.
    #[inline]
    pub fn attempt(&mut self, limits: &[Limit], cost: u32, is_refunded: bool, now: Millis) {
        if self.0.is_empty() {
            self.0.resize(limits.len(), Default::default());
        }
        for (limit, (counter, peak)) in limits.iter().zip(&mut self.0) {
            let current = limit.advance(*counter, now);
            *peak = (*peak).max(limit.spent(current, now) + u64::from(cost));
            *counter = limit.record(current, if is_refunded { 0 } else { cost }, now);
        }
    }

    pub fn of_tier(&self, tier: usize) -> Option<u64> {
        self.0.get(tier).map(|(_, peak)| *peak)
    }
}

/// How the clients' peaks under one limit are spread.
#[derive(Serialize)]
pub struct PeakDistribution {
    pub tier: String,
    pub limit: Rate,
    pub window: String,
    /// What the peaks are values of: `limit`, or for a token bucket its `burst` at the same rate.
    pub setting: &'static str,
    /// The policy's value of that setting.
    pub capacity: u32,
    pub clients: usize,
    pub clients_over: usize,
    pub median: u64,
    pub spares_90: u64,
    pub spares_99: u64,
    pub spares_99_9: u64,
    pub highest: u64,
    pub histogram: Vec<Band>,
}

/// The clients whose peak is from `from` to `to`, both included.
#[derive(Serialize)]
pub struct Band {
    pub from: u64,
    pub to: u64,
    pub clients: usize,
}

impl PeakDistribution {
    /// `None` without clients.
    pub fn new(tier: &str, limit: &Limit, mut peaks: Vec<u64>) -> Option<Self> {
        peaks.sort_unstable();
        let (highest, capacity) = (*peaks.last()?, u64::from(limit.capacity));
        let sparing = |per_mille: usize| peaks[(peaks.len() * per_mille).div_ceil(1000) - 1].max(1);
        let up_to = |most: u64| peaks.partition_point(|peak| *peak <= most);
        // One band ends at the limit, so that each is wholly spared or wholly refused.
        let steps = (0..18).flat_map(|power| [1, 2, 5].map(|step| step * 10u64.pow(power)));
        let mut ends: Vec<_> = steps.chain([capacity]).collect();
        ends.sort_unstable();
        ends.dedup();
        let starts = std::iter::once(0).chain(ends.iter().map(|end| end + 1));
        let bands = starts.zip(&ends).take_while(|(from, _)| *from <= highest.max(capacity));
        let band = |(from, to): (u64, &u64)| Band {
            from: from.max(1),
            to: *to,
            clients: up_to(*to) - from.checked_sub(1).map_or(0, up_to),
        };
        Some(Self {
            tier: tier.into(),
            limit: limit.rate(),
            window: Period(limit.window).to_string(),
            setting: if limit.algorithm == Algorithm::TokenBucket { "burst" } else { "limit" },
            capacity: limit.capacity,
            clients: peaks.len(),
            clients_over: peaks.len() - up_to(capacity),
            median: sparing(500),
            spares_90: sparing(900),
            spares_99: sparing(990),
            spares_99_9: sparing(999),
            highest,
            histogram: bands.map(band).collect(),
        })
    }
}
