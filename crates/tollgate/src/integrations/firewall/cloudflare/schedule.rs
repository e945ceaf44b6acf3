//! When a round is due.

use std::time::Duration;

use anyhow::Context;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tollgate_limiter::Limiter;

use super::{
    list::ApiState,
    round::{self, RoundResult},
    wanted::DesiredEntries,
};
use crate::{config::Cloudflare, integrations::firewall::FirewallHealth};

/// Finds what people have changed in the list.
const FULL_CHECK: Duration = Duration::from_secs(15 * 60);
/// Between looks at the bans, which can be many. Nothing signals `has_all_bans`, so it is polled.
const GLANCE: Duration = Duration::from_millis(500);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);
/// As long as Cloudflare shuts out a caller who is over its limit.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5 * 60);

pub struct Schedule<'a> {
    limiter: &'a Limiter,
    settings: &'a Cloudflare,
    health: &'a FirewallHealth,
    has_warned_of_narrow_bans: bool,
}

impl<'a> Schedule<'a> {
    pub fn new(limiter: &'a Limiter, settings: &'a Cloudflare, health: &'a FirewallHealth) -> Self {
        Self { limiter, settings, health, has_warned_of_narrow_bans: false }
    }

    /// Never returns.
    pub async fn run(mut self, api_state: &mut ApiState) {
        let interval = self.settings.interval.duration();
        let mut backoff = FIRST_BACKOFF;
        // A shared store gets a moment to connect, so that the first round can remove as well.
        if !self.limiter.ban_list().is_complete() {
            sleep(GLANCE).await;
        }
        loop {
            match round::run(self.limiter, self.settings, api_state).await {
                Ok(outcome) => {
                    backoff = FIRST_BACKOFF;
                    self.health.note(&outcome.completeness());
                    let ended = Instant::now();
                    let _ = timeout(FULL_CHECK, self.list_falls_behind(&outcome)).await;
                    sleep_until(ended + interval).await;
                }
                Err(why) => {
                    self.health.note(&Err(why).context("cannot update the Cloudflare list"));
                    sleep(backoff.max(interval)).await;
                    backoff = (2 * backoff.max(interval)).min(LONGEST_BACKOFF);
                }
            }
        }
    }

    /// Makes no calls.
    async fn list_falls_behind(&mut self, last: &RoundResult) {
        let limiter = self.limiter;
        let mut changes = limiter.ban_changes();
        let removals_are_due = async {
            if last.held_back == 0 {
                return std::future::pending().await;
            }
            while !limiter.ban_list().is_complete() {
                sleep(GLANCE).await;
            }
        };
        let entries_change = async {
            loop {
                let wanted = DesiredEntries::now(limiter).await;
                wanted.warn_once_of_narrow_bans(&mut self.has_warned_of_narrow_bans);
                if wanted.entries != last.wanted {
                    return;
                }
                let first_end = wanted.time_to_first_end(limiter).unwrap_or(FULL_CHECK);
                let change = timeout(first_end, changes.changed());
                let _ = tokio::join!(change, sleep(GLANCE));
            }
        };
        tokio::select! { () = removals_are_due => {}, () = entries_change => {} }
    }
}
