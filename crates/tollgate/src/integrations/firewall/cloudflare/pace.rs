//! Using about half of each of Cloudflare's API limits at most: they are shared with the dashboard.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

pub struct Pacer {
    calls: ApiBudget,
    writes: ApiBudget,
    items: ApiBudget,
    resume_at: Instant,
}

impl Default for Pacer {
    fn default() -> Self {
        let now = Instant::now();
        let allowance = |burst: u32, every| {
            let cost = Duration::from_millis(every);
            ApiBudget { cost, credit: cost * burst, paid_until: now }
        };
        Self {
            calls: allowance(100, 600),
            writes: allowance(100, 3000),
            items: allowance(50_000, 100),
            resume_at: now,
        }
    }
}

impl Pacer {
    /// Waits until a call that changes this many items may go.
    pub async fn wait(&mut self, changed_items: usize) {
        sleep_until(self.reserve(changed_items, Instant::now())).await;
    }

    pub fn pause(&mut self, length: Duration) {
        self.resume_at = Instant::now() + length;
    }

    fn reserve(&mut self, changed_items: usize, now: Instant) -> Instant {
        let mut at = now.max(self.resume_at);
        if changed_items > 0 {
            at = self.items.reserve(changed_items as u32, at);
            at = self.writes.reserve(1, at);
        }
        self.calls.reserve(1, at)
    }
}

/// A token bucket, counted in time.
struct ApiBudget {
    cost: Duration,
    credit: Duration,
    paid_until: Instant,
}

impl ApiBudget {
    fn reserve(&mut self, count: u32, now: Instant) -> Instant {
        self.paid_until = self.paid_until.max(now) + self.cost * count;
        now + (self.paid_until - now).saturating_sub(self.credit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many calls a caller who never rests makes.
    fn calls_within(seconds: u64, changed_items: usize) -> usize {
        let (mut pace, start) = (Pacer::default(), Instant::now());
        let times = std::iter::successors(Some(start), |at| Some(pace.reserve(changed_items, *at)));
        times.skip(1).take_while(|at| *at < start + Duration::from_secs(seconds)).count()
    }

    #[test]
    fn no_more_than_half_of_any_limit_is_used() {
        assert!((500..=600).contains(&calls_within(300, 0)));
        assert!((14_000..=15_000).contains(&calls_within(12 * 3600, 1)));
        assert!((400..=500).contains(&calls_within(12 * 3600, 1000)));
    }
}
