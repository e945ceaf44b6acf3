//! One policy's engine, fed logged requests on a virtual clock.

use std::{collections::BTreeMap, pin::pin, time::Duration};

use futures_util::FutureExt;
use http::{HeaderMap, StatusCode};
use serde::Serialize;
use tollgate_core::{
    Policy, Request,
    identity::{Client, UserId},
    rules::Key,
    time::{MINUTE, Millis, SECOND},
};
use tollgate_limiter::{Caller, IpNet, Limiter, network_name};

use super::{
    figures::date,
    tally::{Attempt, Disposition, Refusals, RuleTally, Timeline, shown},
};
use crate::local_engine::{Admission, LocalEngine};

/// A sweep visits every counter, so it waits for this many requests as well as for a minute.
const SWEEP_AFTER: u64 = 1 << 17;
const WATCH_EVERY: Millis = 5 * SECOND;
/// Fewer than the watches' inbox holds.
const MOST_UNWATCHED: u64 = 4096;
const UNMATCHED_SAMPLES: usize = 8;
const NEVER_WAITS: &str = "a rehearsal never waits";

#[derive(Serialize)]
pub struct Banned {
    pub address: String,
    pub first_at: String,
    /// The rule whose refusal earned the first ban.
    pub rule: String,
    pub times: u64,
    /// Requests that met the ban.
    pub refused: u64,
}

#[derive(Serialize)]
pub struct OpenedCase {
    pub user: String,
    pub watch: String,
    pub at: String,
}

pub struct ReplayedRequest {
    pub client: Client,
    pub disposition: Disposition,
    /// The rule that refused it.
    pub rule: Option<usize>,
}

pub struct Run {
    limiter: Limiter,
    pub engine: LocalEngine,
    no_headers: HeaderMap,
    /// The time and the number of requests at the last sweep.
    swept: (Millis, u64),
    watched_at: Millis,
    unwatched: u64,
    pub requests: u64,
    pub with_user: u64,
    pub refusals: Refusals,
    pub timeline: Timeline,
    pub rules: Vec<RuleTally>,
    pub allow_listed: u64,
    pub unmatched: u64,
    pub unmatched_samples: Vec<String>,
    pub bans: BTreeMap<IpNet, Banned>,
    pub cases: Vec<OpenedCase>,
}

impl Run {
    pub fn new(policy: Policy, start: Millis) -> Self {
        let rules = policy.rules().iter().map(|_| RuleTally::default()).collect();
        let limiter = Limiter::rehearsal(policy, start);
        Self {
            engine: limiter.engine().into(),
            limiter,
            no_headers: HeaderMap::new(),
            swept: (start, 0),
            watched_at: start,
            unwatched: 0,
            requests: 0,
            with_user: 0,
            refusals: Refusals::default(),
            timeline: Timeline::new(start),
            rules,
            allow_listed: 0,
            unmatched: 0,
            unmatched_samples: Vec::new(),
            bans: BTreeMap::new(),
            cases: Vec::new(),
        }
    }

    /// `now` never goes back.
    #[inline]
    pub fn decide(
        &mut self,
        request: &Request,
        user: Option<&UserId>,
        status: Option<StatusCode>,
        now: Millis,
    ) -> ReplayedRequest {
        self.pass_time(now);
        let mut admission = Admission::new(self.engine.clone(), request);
        let (client, caller) = (*admission.client(), user.cloned().map(Caller::user));
        let decided =
            pin!(admission.decide(request, &mut { request.body }, caller.as_ref().into()))
                .now_or_never();
        let (disposition, rule) = match decided.expect(NEVER_WAITS) {
            Err(_) => (Disposition::BadRequest, None),
            Ok(()) if admission.ban().is_some() || admission.is_suspended() => {
                let policy = self.engine.policy();
                let user = admission.matched().user.as_ref().or(user).cloned();
                if let Ok(matched) = &policy.match_rules(request, client, user) {
                    Attempt { request, status, matched, standings: None, now }
                        .add_to(&mut self.rules, policy);
                }
                let network = client
                    .address
                    .filter(|_| !admission.is_suspended())
                    .map(|address| policy.clients().network(address));
                if let Some(banned) = network.and_then(|network| self.bans.get_mut(&network)) {
                    banned.refused += 1;
                }
                (
                    if admission.is_suspended() {
                        Disposition::Suspension
                    } else {
                        Disposition::Ban
                    },
                    None,
                )
            }
            Ok(()) => self.conclude(&mut admission, request, status, now),
        };
        self.requests += 1;
        self.refusals.add(disposition);
        self.timeline.add(disposition, now);
        ReplayedRequest { client, disposition, rule }
    }

    #[inline]
    fn conclude(
        &mut self,
        admission: &mut Admission,
        request: &Request,
        status: Option<StatusCode>,
        now: Millis,
    ) -> (Disposition, Option<usize>) {
        if let Some(status) = status.filter(|_| admission.awaits_response()) {
            admission.settle(status, &self.no_headers).now_or_never().expect(NEVER_WAITS);
        }
        let (policy, matched) = (self.engine.policy(), admission.matched());
        Attempt { request, status, matched, standings: Some(admission.standings()), now }
            .add_to(&mut self.rules, policy);
        if matched.user.is_some() {
            self.with_user += 1;
            self.unwatched += u64::from(!policy.watches().all().is_empty());
        }
        if matched.checks.is_empty() && matched.exempted_by.is_none() {
            self.note_uncounted(request, &matched.client);
        }
        if !admission.is_refused() {
            return (Disposition::Allowed, None);
        }
        self.note_ban(admission, now);
        (Disposition::Limit, admission.named().map(|(check, _)| check.rule))
    }

    fn note_uncounted(&mut self, request: &Request, client: &Client) {
        /// Past this many, no more samples are looked for.
        const LOOKED_AT: u64 = 1000;
        if client
            .address
            .is_some_and(|address| self.engine.policy().clients().is_allow_listed(address))
        {
            self.allow_listed += 1;
            return;
        }
        self.unmatched += 1;
        if self.unmatched <= LOOKED_AT && self.unmatched_samples.len() < UNMATCHED_SAMPLES {
            let sample = Some(shown(request)).filter(|new| !self.unmatched_samples.contains(new));
            self.unmatched_samples.extend(sample);
        }
    }

    /// Finds out whether this refusal earned a ban.
    fn note_ban(&mut self, admission: &Admission, now: Millis) {
        let policy = self.engine.policy();
        if let Some((address, rule)) = admission.strike(policy)
            && self.engine.ban(Some(address), now).is_some()
        {
            let network = policy.clients().network(address);
            let first = || Banned {
                address: network_name(network),
                first_at: date(now),
                rule: rule.name.clone(),
                times: 0,
                refused: 0,
            };
            self.bans.entry(network).or_insert_with(first).times += 1;
        }
    }

    #[inline]
    fn pass_time(&mut self, now: Millis) {
        if self.unwatched > 0
            && (now >= self.watched_at + WATCH_EVERY || self.unwatched >= MOST_UNWATCHED)
        {
            self.run_watches();
        }
        let clock = self.limiter.clock();
        if now > clock.now() {
            clock.advance(Duration::from_millis(now - clock.now()));
            if now >= self.swept.0 + MINUTE && self.requests >= self.swept.1 + SWEEP_AFTER {
                self.limiter.sweep();
                self.swept = (now, self.requests);
            }
        }
    }

    pub fn run_watches(&mut self) {
        (self.watched_at, self.unwatched) = (self.limiter.clock().now(), 0);
        self.cases.extend(self.limiter.run_watches().into_iter().map(|case| OpenedCase {
            user: Key::user(&case.account).to_string(),
            watch: case.watch,
            at: date(case.opened_at),
        }));
    }
}
