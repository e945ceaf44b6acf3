//! The algorithms as the manual words them, worked out afresh from a log at every question.

use tollgate_core::{algorithms::Algorithm, time::Millis};

#[derive(Clone, Copy, Debug)]
pub struct Tier {
    pub algorithm: Algorithm,
    pub amount: u64,
    pub capacity: u64,
    pub window: Millis,
}

/// A refused attempt has cost 0.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub at: Millis,
    pub cost: u64,
}

impl Tier {
    /// Whole requests that fit at `now`.
    pub fn left(&self, log: &[Attempt], now: Millis) -> u64 {
        (self.capacity * self.window).saturating_sub(self.load(log, now)) / self.window
    }

    /// What counts against the limit, as the numerator of a fraction over `window`.
    fn load(&self, log: &[Attempt], now: Millis) -> u64 {
        let window = self.window;
        let spent = |from: Millis, to: Millis| -> u64 {
            log.iter().filter(|one| (from..to).contains(&one.at)).map(|one| one.cost).sum()
        };
        let admitted = || log.iter().filter(|one| one.cost > 0).map(|one| one.at);
        match self.algorithm {
            Algorithm::Fixed => admitted()
                .reduce(|opened, at| if at < opened + window { opened } else { at })
                .filter(|opened| now < opened + window)
                .map_or(0, |opened| spent(opened, now + 1) * window),
            Algorithm::Lockout => {
                let (mut later, mut total) = (now, 0);
                for attempt in log.iter().rev() {
                    if later - attempt.at >= window {
                        break;
                    }
                    (later, total) = (attempt.at, total + attempt.cost);
                }
                total * window
            }
            // The debt is the worst excess over the steady rate in any span that ends now.
            Algorithm::TokenBucket => admitted()
                .map(|at| (spent(at, now + 1) * window).saturating_sub((now - at) * self.amount))
                .max()
                .unwrap_or(0),
            // Windows follow each other until one stays empty.
            Algorithm::Sliding => {
                let start_for = |opened: Millis, at: Millis| match (at - opened) / window {
                    0 => opened,
                    1 => opened + window,
                    _ => at,
                };
                let (mut current, mut previous) = (None, 0);
                for at in admitted().chain([now]) {
                    let start = current.map_or(at, |opened| start_for(opened, at));
                    if let Some(opened) = current.filter(|opened| *opened != start) {
                        previous = if start == opened + window { spent(opened, start) } else { 0 };
                    }
                    current = Some(start);
                }
                let start = current.unwrap();
                spent(start, now + 1) * window + previous * (start + window - now)
            }
        }
    }

    /// The shortest silence after which `cost` fits. Silence never takes quota away.
    pub fn wait(&self, log: &[Attempt], cost: u64, now: Millis) -> Millis {
        let (mut low, mut high) = (0, (self.capacity + 2) * self.window);
        while low < high {
            let middle = (low + high) / 2;
            if self.left(log, now + middle) >= cost { high = middle } else { low = middle + 1 }
        }
        low
    }
}
