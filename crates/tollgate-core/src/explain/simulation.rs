//! What a rule match is charged, and the answers that a client with a fresh quota would get.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::{HeaderMap, Response};
use serde::Serialize;

use crate::{
    Policy, Verdict,
    algorithms::{Counter, Limit, Standing},
    identity::Key,
    response::ResponseContext,
    rules::{Check, Mode, RuleMatch},
};

/// What a request costs one counter.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Charge {
    /// The rule's name.
    pub rule: String,
    /// What the request is counted under.
    pub key: String,
    /// What it spends.
    pub cost: u32,
    /// Each tier and its rate, or a cap on requests in flight.
    pub limits: Vec<(String, String)>,
    /// Whatever is not the default, such as an algorithm or shadow mode.
    pub options: Vec<String>,
}

/// A response as it is shown to a person.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SampleResponse {
    /// `None` when the origin answers.
    pub status: Option<u16>,
    /// The headers, by name.
    pub headers: BTreeMap<String, String>,
    /// The body, unless the origin writes it.
    pub body: Option<String>,
}

/// One request, repeated at one instant until it is refused.
pub(crate) struct Simulation {
    pub first: SampleResponse,
    pub admitted: Option<u32>,
    pub refusal: Option<SampleResponse>,
}

impl Charge {
    pub(crate) fn of(policy: &Policy, check: &Check) -> Self {
        let rule = &policy.rules[check.rule];
        let mut options = Vec::new();
        let limits = match rule.concurrency.as_ref().filter(|_| check.is_permit) {
            Some(cap) => vec![(cap.tier.clone(), format!("{} at once", cap.most()))],
            None => {
                let limits = check.limits(&rule.limits);
                options = rule.counting_options(limits);
                let is_account = rule.is_per_account() && matches!(check.key, Key::Text(_));
                let owner = if is_account { "account" } else { "address" };
                options.extend(check.own_limits.as_ref().map(|_| format!("the {owner}'s own")));
                rule.tiers
                    .iter()
                    .cloned()
                    .zip(limits.iter().map(|limit| limit.rate().to_string()))
                    .collect()
            }
        };
        options.extend((rule.mode == Mode::Shadow).then(|| "shadow".to_owned()));
        Self {
            rule: rule.name.clone(),
            key: check.key.to_string(),
            cost: check.cost,
            limits,
            options,
        }
    }
}

impl SampleResponse {
    pub(crate) fn of(response: &Response<Bytes>) -> Self {
        Self {
            status: Some(response.status().as_u16()),
            body: Some(String::from_utf8_lossy(response.body()).into_owned()),
            ..Self::of_headers(response.headers())
        }
    }

    fn of_headers(headers: &HeaderMap) -> Self {
        let lines = headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
        });
        Self { headers: lines.collect(), ..Self::default() }
    }
}

impl Policy {
    pub(crate) fn simulate(&self, matched: &RuleMatch, reply: ResponseContext) -> Simulation {
        let now = reply.unix_time;
        let limits = |check| Check::limits(check, &self.rules[check.rule].limits);
        // A repeat is a re-read under `distinct`, and comes after the last has given back its permit.
        let adds_up = |check: &Check| !check.is_permit && self.rules[check.rule].distinct.is_none();
        let after = |count: u32| {
            let standing = |check| {
                let spent = if adds_up(check) { count.saturating_mul(check.cost) } else { 0 };
                let counter = |limit: &Limit| {
                    (*limit, limit.record(limit.advance(Counter::default(), now), spent, now))
                };
                Standing::assess(limits(check).iter().map(counter), check.cost, now)
            };
            Verdict::new(self, matched.clone(), matched.checks.iter().map(standing).collect())
        };
        let refusal =
            |verdict: &Verdict| SampleResponse::of(&self.refusal(verdict, reply, HeaderMap::new()));

        let first = after(0);
        if first.is_refused() {
            return Simulation { first: refusal(&first), admitted: Some(0), refusal: None };
        }
        let mut headers = HeaderMap::new();
        self.annotate(&first, reply, 0, &mut headers);
        let binding = matched
            .checks
            .iter()
            .filter(|check| adds_up(check) && self.rules[check.rule].mode == Mode::Enforce);
        let admitted = binding
            .flat_map(|check| limits(check).iter().map(|limit| limit.capacity / check.cost))
            .min();
        Simulation {
            first: SampleResponse::of_headers(&headers),
            admitted,
            refusal: admitted.map(|count| refusal(&after(count))),
        }
    }
}
