//! The last hour of this instance's traffic, in bounded memory.

mod history;
mod top_clients;

use tollgate_core::time::Millis;
use tollgate_limiter::{Limiter, RuleOutcome, Timings};

pub use self::{
    history::{Chart, History, STEP},
    top_clients::{Ranking, RequestCounts, TopClients},
};
use crate::telemetry::{Counts, Sample, TrafficEvent};

#[derive(Default)]
pub struct Trends {
    pub history: History,
    pub top_clients: TopClients,
    pub decision_times: Timings,
    failed_saves: u64,
    /// A Unix time.
    pub last_failed_save: Option<Millis>,
}

impl Trends {
    pub fn add_samples(&mut self, samples: Vec<Sample>, now: Millis) {
        samples.iter().for_each(|sample| self.decision_times.record(sample.took, sample.weight));
        self.top_clients.add(samples, now);
    }

    pub fn end_step(&mut self, limiter: &Limiter, counts: &Counts, now: Millis) {
        let (engine, total) = (limiter.engine(), |event| counts.total(event));
        let totals = [
            total(TrafficEvent::Allowed),
            total(TrafficEvent::Refused),
            total(TrafficEvent::ShadowRefused),
            total(TrafficEvent::Banned) + total(TrafficEvent::Suspended),
        ];
        let rules = engine.policy().rules().iter().enumerate().map(|(index, rule)| {
            let count = |outcome| engine.stats(index).count(outcome);
            let allowed = count(RuleOutcome::Allowed) + count(RuleOutcome::Exempt);
            (
                &rule.name[..],
                [allowed, count(RuleOutcome::Refused), count(RuleOutcome::ShadowRefused)],
            )
        });
        self.history.add(totals, rules, now);
        let failed_saves = limiter.failed_saves();
        if std::mem::replace(&mut self.failed_saves, failed_saves) < failed_saves {
            self.last_failed_save = Some(now);
        }
    }
}
