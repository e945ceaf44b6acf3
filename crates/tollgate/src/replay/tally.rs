//! Counting what became of requests: in all, over time and by rule.

use foldhash::HashMap;
use http::StatusCode;
use serde::Serialize;
use tollgate_core::{
    Policy, Request,
    algorithms::Standing,
    redact::redacted,
    rules::{Key, RuleMatch},
    time::{DAY, HOUR, MINUTE, Millis, SECOND},
};

use super::peaks::Peaks;

const MOST_STEPS: u64 = 180;

/// Whether a request passed, or what refused it.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    Allowed,
    Limit,
    Ban,
    Suspension,
    BadRequest,
}

/// Refused requests, by cause.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub struct Refusals {
    pub limit: u64,
    pub ban: u64,
    pub suspension: u64,
    pub bad_request: u64,
}

impl Refusals {
    #[inline]
    pub fn add(&mut self, disposition: Disposition) {
        match disposition {
            Disposition::Allowed => {}
            Disposition::Limit => self.limit += 1,
            Disposition::Ban => self.ban += 1,
            Disposition::Suspension => self.suspension += 1,
            Disposition::BadRequest => self.bad_request += 1,
        }
    }

    pub fn total(&self) -> u64 {
        self.limit + self.ban + self.suspension + self.bad_request
    }
}

/// Allowed and refused requests in equal steps of time, which widen as the log goes on.
#[derive(Serialize)]
pub struct Timeline {
    /// A Unix time.
    pub start_ms: Millis,
    pub step_ms: Millis,
    pub allowed: Vec<u64>,
    pub refused: Vec<u64>,
}

impl Timeline {
    pub fn new(start: Millis) -> Self {
        Self {
            start_ms: start - start % SECOND,
            step_ms: SECOND,
            allowed: Vec::new(),
            refused: Vec::new(),
        }
    }

    #[inline]
    pub fn add(&mut self, disposition: Disposition, now: Millis) {
        if now >= self.start_ms + self.step_ms * self.allowed.len() as u64 {
            self.extend_to(now);
        }
        let counts =
            if disposition == Disposition::Allowed { &mut self.allowed } else { &mut self.refused };
        *counts.last_mut().expect("a step for now") += 1;
    }

    fn extend_to(&mut self, now: Millis) {
        // Each is a multiple of the one before, so that steps merge whole.
        const STEPS: [Millis; 11] = [
            5 * SECOND,
            15 * SECOND,
            30 * SECOND,
            MINUTE,
            5 * MINUTE,
            15 * MINUTE,
            30 * MINUTE,
            HOUR,
            3 * HOUR,
            6 * HOUR,
            DAY,
        ];
        while (now - self.start_ms) / self.step_ms >= MOST_STEPS {
            let step =
                STEPS.into_iter().find(|step| *step > self.step_ms).unwrap_or(2 * self.step_ms);
            let start = self.start_ms - self.start_ms % step;
            for counts in [&mut self.allowed, &mut self.refused] {
                let mut merged = vec![0; ((now - start) / step).min(MOST_STEPS) as usize + 1];
                for (count, index) in counts.iter().zip(0..).filter(|(count, _)| **count > 0) {
                    merged[((self.start_ms + index * self.step_ms - start) / step) as usize] +=
                        count;
                }
                *counts = merged;
            }
            (self.start_ms, self.step_ms) = (start, step);
        }
        let steps = ((now - self.start_ms) / self.step_ms) as usize + 1;
        self.allowed.resize(steps, 0);
        self.refused.resize(steps, 0);
    }
}

#[derive(Default)]
pub struct RuleTally {
    pub matched: u64,
    /// For a shadow rule, those that it would have refused.
    pub refused: u64,
    pub clients: HashMap<Key, ClientTally>,
}

#[derive(Default)]
pub struct ClientTally {
    pub attempts: u64,
    pub refused: u64,
    pub first_refused: Option<Box<str>>,
    pub peaks: Peaks,
}

/// A request, and what the policy made of it.
pub struct Attempt<'a> {
    pub request: &'a Request<'a>,
    pub status: Option<StatusCode>,
    pub matched: &'a RuleMatch,
    /// `None` if a ban or a suspension kept it from the rules. It still counts toward peaks.
    pub standings: Option<&'a [Standing]>,
    pub now: Millis,
}

impl Attempt<'_> {
    #[inline]
    pub fn add_to(&self, rules: &mut [RuleTally], policy: &Policy) {
        let Self { request, status, matched, standings, now } = *self;
        let standing = |index: usize| standings.map(|standings| &standings[index]);
        let is_refused = |index: usize| standing(index).is_some_and(|standing| standing.refused);
        for (index, check) in matched.checks.iter().enumerate() {
            let (rule, tally) = (&policy.rules()[check.rule], &mut rules[check.rule]);
            // A request may be charged to several keys of one rule.
            let earlier = || (0..index).filter(|other| matched.checks[*other].rule == check.rule);
            tally.matched += u64::from(standings.is_some() && earlier().next().is_none());
            tally.refused += u64::from(is_refused(index) && !earlier().any(is_refused));
            if check.is_permit {
                continue;
            }
            let client = match tally.clients.get_mut(&check.key) {
                Some(client) => client,
                None => tally.clients.entry(check.key.clone()).or_default(),
            };
            client.attempts += 1;
            if is_refused(index) {
                client.refused += 1;
                client.first_refused.get_or_insert_with(|| shown(request).into());
            }
            let new_values =
                standing(index).map_or(check.markers().len() as u16, |own| own.new_values);
            let is_refunded = !matched.hides_status
                && status.is_some_and(|status| rule.refund_on.contains(status));
            client.peaks.attempt(&rule.limits, check.cost_with(new_values), is_refunded, now);
        }
        if let Some(rule) = matched.exempted_by.filter(|_| standings.is_some()) {
            rules[rule].matched += 1;
        }
    }
}

/// The method and the path, fit for any report.
pub fn shown(request: &Request) -> String {
    [request.method.as_str(), request.uri.path()].map(|part| redacted(part.as_bytes())).join(" ")
}
