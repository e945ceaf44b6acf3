//! The last hour of this instance's traffic, in bounded memory.

mod history;
mod leaders;

use std::{sync::Arc, time::Duration};

use tollgate_core::time::{Millis, SECOND};
use tollgate_limiter::{RuleOutcome, Timings};

pub use self::{
    history::{Chart, History},
    leaders::{Leaders, Ranking},
};
use super::Status;
use crate::telemetry::Event;

const STEP: Millis = 2 * SECOND;

#[derive(Default)]
pub struct Trends {
    pub history: History,
    pub leaders: Leaders,
    pub decision_times: Timings,
    failed_saves: u64,
    /// A Unix time.
    pub last_failed_save: Option<Millis>,
}

impl Trends {
    /// Takes in what the workers have handed over.
    pub fn catch_up(&mut self, status: &Status) {
        let samples = status.traffic.take_samples();
        samples.iter().for_each(|sample| self.decision_times.record(sample.took, sample.weight));
        self.leaders.add(samples, status.now());
    }

    fn step(&mut self, status: &Status) {
        self.catch_up(status);
        let (engine, total) = (status.limiter.engine(), |event| status.counts.total(event));
        let totals = [
            total(Event::Allowed),
            total(Event::Refused),
            total(Event::ShadowRefused),
            total(Event::Banned) + total(Event::Suspended),
        ];
        let rules = engine.policy().rules().iter().enumerate().map(|(index, rule)| {
            let count = |outcome| engine.stats(index).count(outcome);
            let allowed = count(RuleOutcome::Allowed) + count(RuleOutcome::Exempt);
            (
                &rule.name[..],
                [allowed, count(RuleOutcome::Refused), count(RuleOutcome::ShadowRefused)],
            )
        });
        self.history.add(totals, rules, status.now());
        let failed_saves = status.limiter.failed_saves();
        if std::mem::replace(&mut self.failed_saves, failed_saves) < failed_saves {
            self.last_failed_save = Some(status.now());
        }
    }
}

pub async fn follow(status: Arc<Status>) {
    // After a stall it ticks until it has caught up, so a step's position gives its time.
    let mut ticks = tokio::time::interval(Duration::from_millis(STEP));
    loop {
        ticks.tick().await;
        status.trends.lock().step(&status);
    }
}
