//! Who polls `/readyz`, and so how long a load balancer needs to see that it has turned to 503.

use tollgate_core::{
    Peer,
    time::{MINUTE, Millis, SECOND},
};

/// Answers that come closer together count as one.
const SHORTEST_INTERVAL: Millis = SECOND / 2;
const LONGEST_INTERVAL: Millis = MINUTE;
/// Load balancers usually give up on an instance after two or three.
const FAILED_CHECKS: u64 = 3;
const LONGEST_NOTICE: Millis = 10 * SECOND;
const MOST_POLLERS: usize = 64;

/// Kept by address, since several pollers together look like one fast one.
#[derive(Default)]
pub(super) struct Pollers(Vec<Poller>);

struct Poller {
    peer: Peer,
    last: Millis,
    /// Between its last three answers.
    gaps: [Option<Millis>; 2],
}

impl Poller {
    /// `None` unless it polls regularly, and has missed at most one turn.
    fn interval(&self, now: Millis) -> Option<Millis> {
        let interval = self.gaps[0]?.max(self.gaps[1]?);
        (interval <= LONGEST_INTERVAL && now <= self.last + 2 * interval + SECOND)
            .then_some(interval)
    }
}

impl Pollers {
    /// Notes that `peer` was answered.
    pub fn note(&mut self, peer: Peer, now: Millis) {
        if let Some(known) = self.0.iter_mut().find(|known| known.peer == peer) {
            if now >= known.last + SHORTEST_INTERVAL {
                (known.gaps, known.last) = ([known.gaps[1], Some(now - known.last)], now);
            }
            return;
        }
        if self.0.len() == MOST_POLLERS {
            self.0.sort_by_key(|known| (known.interval(now).is_some(), known.last));
            self.0.swap_remove(0);
        }
        self.0.push(Poller { peer, last: now, gaps: [None; 2] });
    }

    /// How long the slowest poller needs to notice a stop: 0 if there is none.
    pub fn notice(&self, now: Millis) -> Millis {
        let slowest = self.0.iter().filter_map(|poller| poller.interval(now)).max();
        slowest.map_or(0, |interval| (FAILED_CHECKS * interval).min(LONGEST_NOTICE))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn peer(number: u8) -> Peer {
        Peer::Ip([10, 0, 0, number].into())
    }

    fn polled_at(times: &[Millis]) -> Pollers {
        let mut pollers = Pollers::default();
        times.iter().for_each(|time| pollers.note(peer(0), *time));
        pollers
    }

    #[test]
    fn only_a_regular_and_recent_poller_gets_notice() {
        let every_100_ms: Vec<_> = (0..=10).map(|turn| 100 * turn).collect();
        for (times, now, notice) in [
            (&[][..], 0, 0),
            (&[0], 100, 0),
            (&[0, 2000], 2100, 0),
            (&[0, 100, 200, 300], 400, 0),
            (&[0, 100_000, 200_000], 200_100, 0),
            (&[0, 2000, 4000], 4100, 6000),
            (&[0, 2000, 4000], 9000, 6000),
            (&[0, 2000, 4000], 9001, 0),
            (&[0, 50_000, 51_000, 52_000], 52_100, 3000),
            (&[0, 30_000, 60_000], 89_000, 10_000),
            (&every_100_ms, 1050, 1500),
        ] {
            assert_eq!(polled_at(times).notice(now), notice, "{times:?} at {now}");
        }
    }

    #[test]
    fn the_slowest_of_several_pollers_sets_the_notice() {
        let mut pollers = Pollers::default();
        for second in 0..=6 {
            pollers.note(peer(1), second * SECOND);
            pollers.note(peer(2 + second as u8 % 3), second * SECOND);
        }
        assert_eq!(pollers.notice(6 * SECOND), 9 * SECOND);
    }

    #[test]
    fn passing_callers_are_no_poller_and_push_none_out() {
        let mut pollers = polled_at(&[0, 2000, 4000]);
        (1..=255).for_each(|number| pollers.note(peer(number), 4000 + 10 * u64::from(number)));
        assert_eq!((pollers.0.len(), pollers.notice(7000)), (MOST_POLLERS, 6000));
        assert_eq!(pollers.notice(9001), 0);
    }
}
