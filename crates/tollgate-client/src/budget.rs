//! How many more requests a host will take, as far as its responses have told.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    headers::Quota,
    route::{Route, RouteGroup},
};

/// Resets are whole seconds, so two that are this close are the same window's.
const ROUNDING: Duration = Duration::from_secs(1);
/// How long a request that was sent to learn the quota may keep the others waiting.
const FIRST_RESPONSE_WAIT: Duration = Duration::from_secs(1);
/// How long a wait that two routes were told holds back those like them. Only a guess says that
/// they share it, so one request then checks: seldom enough to earn no ban.
const RECHECK: Duration = Duration::from_secs(5 * 60);
const MOST_WINDOWS: usize = 32;

#[derive(Default)]
pub(crate) struct Budget {
    windows: Vec<Window>,
    in_flight: u64,
    /// The quota is known: a response has come since a window last ended.
    is_current: bool,
    last_sent: Option<Instant>,
    shared_waits: Vec<SharedWait>,
}

/// Routes that seem to share a spent limit.
struct SharedWait {
    group: RouteGroup,
    ends: Instant,
    /// When one of them may be sent, to check the guess.
    recheck: Instant,
    /// The last that was.
    probe: Option<Route>,
}

struct Window {
    /// `None` for the wait that a 429 asked for.
    name: Option<String>,
    /// The least that a response reported. Responses arrive in any order.
    remaining: u64,
    ends: Instant,
    /// When a token bucket would have room again. `ends` is when it would be full.
    refills: Instant,
    /// The request that reported it.
    route: Route,
}

impl Window {
    fn gap(&self, other: &Self) -> Duration {
        self.ends.max(other.ends) - self.ends.min(other.ends)
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum Next {
    Send,
    /// Ask again then, or after a response.
    AskAt(Instant),
    /// The quota is spent for so much longer, which is past the deadline.
    Spent(Duration),
}

impl Budget {
    /// `Send` counts the request as in flight.
    pub fn next(&mut self, route: Route, now: Instant, deadline: Instant) -> Next {
        // Headers do not tell a bucket from a window. Sooner than give up, take it for a bucket.
        for window in
            self.windows.iter_mut().filter(|own| own.remaining == 0 && own.ends > deadline)
        {
            window.ends = window.ends.min(window.refills);
        }
        let before = self.windows.len();
        self.windows.retain(|window| window.ends > now);
        self.is_current &= self.windows.len() == before;
        self.is_current &=
            self.shared_waits.extract_if(.., |shared| shared.ends <= now).count() == 0;

        // A request in flight may not have been counted yet.
        let full = || self.windows.iter().filter(|window| window.remaining <= self.in_flight);
        if let Some(window) = full()
            .find(|window| window.remaining == 0 && window.ends > deadline && window.route == route)
        {
            return Next::Spent(window.ends - now);
        }
        for shared in self.shared_waits.iter().filter(|shared| shared.group.has(route)) {
            if shared.ends <= deadline {
                return Next::AskAt(shared.ends);
            } else if shared.recheck > now {
                return Next::Spent(shared.recheck.min(shared.ends) - now);
            }
        }
        // A long wait is most often another route's, such as a daily limit. That is worth a try.
        if let Some(window) = full().find(|window| window.ends <= deadline || window.remaining > 0)
        {
            return Next::AskAt(window.ends);
        }
        let response_is_late = self.last_sent.map_or(now, |sent| sent + FIRST_RESPONSE_WAIT);
        if !self.is_current && self.in_flight > 0 && response_is_late > now {
            return Next::AskAt(response_is_late);
        }
        for shared in self.shared_waits.iter_mut().filter(|shared| shared.group.has(route)) {
            (shared.recheck, shared.probe) = (now + RECHECK, Some(route));
        }
        self.in_flight += 1;
        self.last_sent = Some(now);
        Next::Send
    }

    pub fn answered(
        &mut self,
        route: Route,
        quotas: Vec<Quota>,
        retry_after: Option<Duration>,
        now: Instant,
    ) {
        self.in_flight -= 1;
        self.is_current = true;
        self.shared_waits.retain(|shared| shared.probe != Some(route) || retry_after.is_some());
        for Quota { name, remaining, reset, refill } in quotas {
            let (ends, refills) = (now + reset, now + refill);
            self.learn(Window { name: Some(name), remaining, ends, refills, route }, now);
        }
        if let Some(ends) = retry_after.map(|wait| now + wait) {
            let wait = Window { name: None, remaining: 0, ends, refills: ends, route };
            let is_shared = |known: &&Window| {
                known.name.is_none() && known.route != route && known.gap(&wait) < ROUNDING
            };
            if let Some(known) = self.windows.iter().find(is_shared) {
                if self.shared_waits.len() == MOST_WINDOWS {
                    self.shared_waits.remove(0);
                }
                let (group, ends) = (route.group_with(known.route), known.ends.min(ends));
                self.shared_waits.push(SharedWait {
                    group,
                    ends,
                    recheck: now + RECHECK,
                    probe: None,
                });
            }
            self.learn(wait, now);
        }
    }

    /// A request that got no answer may have been counted all the same.
    pub fn lost(&mut self) {
        self.in_flight -= 1;
        self.is_current = false;
        for window in self.windows.iter_mut().filter(|window| window.remaining > 1) {
            window.remaining -= 1;
        }
    }

    fn learn(&mut self, new: Window, now: Instant) {
        // Limits of one size share a name, and so do all waits after a 429. Their ends differ.
        let same = self.windows.iter_mut().filter(|known| {
            known.name == new.name
                && (known.gap(&new) < ROUNDING || new.name.is_some() && known.route == new.route)
        });
        let Some(known) = same.min_by_key(|known| known.gap(&new)) else {
            if self.windows.len() == MOST_WINDOWS {
                self.windows.remove(0);
            }
            return self.windows.push(new);
        };
        if new.ends >= known.ends + ROUNDING {
            // Unless the old window can be over, this is a bucket that takes longer to fill as it empties.
            let is_over = known.ends <= now + ROUNDING;
            let remaining =
                if is_over { new.remaining } else { new.remaining.min(known.remaining) };
            *known = Window { remaining, ..new };
        } else if new.remaining <= known.remaining && new.ends + ROUNDING > known.ends {
            // Each reset was rounded up, so the earliest is the nearest to the truth.
            *known = Window { ends: known.ends.min(new.ends), ..new };
        }
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        self.windows.iter().all(|window| window.ends <= now)
    }
}
