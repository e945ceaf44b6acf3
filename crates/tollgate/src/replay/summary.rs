//! What one policy did to the traffic.

use std::cmp::Reverse;

use serde::{Serialize, Serializer};
use tollgate_core::rules::{Mode, Rule};

use super::{
    peaks::PeakDistribution,
    run::{Banned, OpenedCase, Run},
    tally::{Refusals, RuleTally, Timeline},
};

/// Of the clients that were refused most, or whose refusals changed most.
pub const MOST_LISTED: usize = 20;

#[derive(Serialize)]
pub struct Summary {
    pub policy: String,
    pub allowed: u64,
    pub refused: u64,
    pub refused_by: Refusals,
    pub banned: Vec<String>,
    /// Those that kept most requests out come first.
    pub bans: Vec<Banned>,
    #[serde(serialize_with = "by_name")]
    pub rules: Vec<RuleReport>,
    pub idle_rules: Vec<String>,
    pub allow_listed: u64,
    pub unmatched: u64,
    pub unmatched_samples: Vec<String>,
    pub cases: Vec<OpenedCase>,
    pub timeline: Timeline,
}

#[derive(Serialize)]
pub struct RuleReport {
    #[serde(skip)]
    pub name: String,
    pub mode: Mode,
    pub exempt: bool,
    pub matched: u64,
    pub refused: u64,
    pub shadow_refused: u64,
    pub clients: usize,
    pub clients_refused: usize,
    pub most_refused: Vec<RefusedClient>,
    pub peaks: Vec<PeakDistribution>,
}

#[derive(Serialize)]
pub struct RefusedClient {
    pub client: String,
    pub attempts: u64,
    pub refused: u64,
    pub first_refused: String,
}

impl Summary {
    pub fn new(name: &str, run: Run) -> Self {
        let policy = run.engine.policy();
        let own = policy.own_rules().len();
        let rules = policy.rules().iter().zip(&run.rules).enumerate();
        let rules = rules.filter(|(index, (_, tally))| *index < own || tally.matched > 0);
        let rules: Vec<_> = rules.map(|(_, (rule, tally))| RuleReport::new(rule, tally)).collect();
        let idle = rules.iter().filter(|rule| rule.matched == 0 && rule.clients == 0);
        let mut bans: Vec<_> = run.bans.into_values().collect();
        let banned = bans.iter().map(|ban| ban.address.clone()).collect();
        bans.sort_by_key(|ban| Reverse(ban.refused));
        Self {
            policy: name.into(),
            allowed: run.requests - run.refusals.total(),
            refused: run.refusals.total(),
            refused_by: run.refusals,
            banned,
            bans,
            idle_rules: idle.map(|rule| rule.name.clone()).collect(),
            rules,
            allow_listed: run.allow_listed,
            unmatched: run.unmatched,
            unmatched_samples: run.unmatched_samples,
            cases: run.cases,
            timeline: run.timeline,
        }
    }
}

impl RuleReport {
    fn new(rule: &Rule, tally: &RuleTally) -> Self {
        let mut refused: Vec<_> = tally.clients.iter().filter(|(_, own)| own.refused > 0).collect();
        refused.sort_by_cached_key(|(key, own)| (Reverse(own.refused), key.to_string()));
        let most_refused = refused.iter().take(MOST_LISTED).map(|(key, own)| RefusedClient {
            client: key.redacted(),
            attempts: own.attempts,
            refused: own.refused,
            first_refused: own.first_refused.as_deref().unwrap_or_default().into(),
        });
        let distributions = rule.limits.iter().enumerate().filter_map(|(tier, limit)| {
            let peaks = tally.clients.values().filter_map(|client| client.peaks.of_tier(tier));
            PeakDistribution::new(&rule.tiers[tier], limit, peaks.collect())
        });
        let is_enforced = rule.mode == Mode::Enforce;
        Self {
            name: rule.name.clone(),
            mode: rule.mode,
            exempt: rule.is_exempt(),
            matched: tally.matched,
            refused: if is_enforced { tally.refused } else { 0 },
            shadow_refused: if is_enforced { 0 } else { tally.refused },
            clients: tally.clients.len(),
            clients_refused: refused.len(),
            most_refused: most_refused.collect(),
            peaks: distributions.collect(),
        }
    }
}

fn by_name<S: Serializer>(rules: &[RuleReport], output: S) -> Result<S::Ok, S::Error> {
    output.collect_map(rules.iter().map(|rule| (&rule.name, rule)))
}
