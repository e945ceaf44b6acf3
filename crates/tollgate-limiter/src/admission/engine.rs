//! One policy bound to its counters: the path that every request takes.

use std::{
    net::IpAddr,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use http::{HeaderMap, StatusCode};

use tollgate_core::{
    BadRequest, Policy, Request, Verdict,
    identity::{Client, Jwt, OriginIdentity},
    rules::{Check, Mode, RuleMatch},
    time::Millis,
};

use super::{Decision, sender::Sender, vouch_cache::VouchCache};
use crate::{
    Caller, Clock, ConcurrencyPermits, KeySet, RuleOutcome, Stats, TableUsage,
    memory::{MemoryStore, Tables},
    redis::{Link, SharedStore},
    registry::Registry,
    watching::Watcher,
};

/// What every engine of a limiter shares, besides the counters.
pub(crate) struct SharedState {
    pub registry: Arc<Registry>,
    pub vouches: VouchCache,
    pub watcher: Watcher,
}

/// A reload makes a new engine. A request keeps the one that it started with.
pub struct Engine {
    policy: Policy,
    pub(crate) clock: Clock,
    /// With a shared store, its mirror.
    pub(crate) tables: Arc<Tables>,
    pub(crate) shared: Option<SharedStore>,
    pub(crate) lasting: Arc<SharedState>,
    key_set: Option<KeySet>,
    /// In the order of the policy's rules.
    stats: Vec<Arc<Stats>>,
    replaced: AtomicBool,
}

impl Engine {
    pub(crate) fn new(
        policy: Policy,
        clock: &Clock,
        memory: &MemoryStore,
        link: Option<&Link>,
        lasting: Arc<SharedState>,
        previous: Option<&Self>,
    ) -> Self {
        let stats_of = |name: &str| Some(previous?.stats[previous?.position(name)?].clone());
        let fetched_keys = |jwt: &Jwt| {
            let same_url = previous?.policy.auth().jwt.as_ref()?.jwks_url.as_ref()?
                == jwt.jwks_url.as_ref()?;
            previous?.key_set.as_ref().filter(|_| same_url).map(KeySet::keys)
        };
        let keys = policy
            .auth()
            .jwt
            .as_ref()
            .map(|jwt| fetched_keys(jwt).unwrap_or_else(|| jwt.keys.clone()));
        let tables = Arc::new(memory.bind(&policy, clock.now()));
        Self {
            clock: clock.clone(),
            shared: link.map(|link| link.bind(&policy, tables.clone())),
            tables,
            lasting,
            key_set: keys.map(KeySet::new),
            stats: policy
                .rules()
                .iter()
                .map(|rule| stats_of(&rule.name).unwrap_or_default())
                .collect(),
            replaced: AtomicBool::new(false),
            policy,
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn clock(&self) -> &Clock {
        &self.clock
    }

    /// `None` without `[auth.jwt]`.
    pub fn key_set(&self) -> Option<&KeySet> {
        self.key_set.as_ref()
    }

    /// The counts of the rule at this position in [`Policy::rules`], which carry over reloads.
    pub fn stats(&self, rule: usize) -> &Stats {
        &self.stats[rule]
    }

    pub fn table_usage(&self, rule: usize) -> TableUsage {
        self.tables.usage(rule)
    }

    /// Whether a reload has put another engine in this one's place.
    #[inline]
    pub fn is_replaced(&self) -> bool {
        self.replaced.load(Relaxed)
    }

    pub(crate) fn mark_replaced(&self) {
        self.replaced.store(true, Relaxed);
    }

    pub(crate) fn position(&self, rule_name: &str) -> Option<usize> {
        self.policy.rules().iter().position(|rule| rule.name == rule_name)
    }

    /// Decides a request at `now` on this engine's clock, and charges it if it passes.
    pub fn decide(
        &self,
        request: &Request<'_>,
        client: Client,
        now: Millis,
    ) -> impl Future<Output = Result<Decision, BadRequest>> {
        self.decide_as(request, client, None, now)
    }

    /// The same, for a request whose user the application may already know.
    pub fn decide_as(
        &self,
        request: &Request<'_>,
        client: Client,
        caller: Option<&Caller>,
        now: Millis,
    ) -> impl Future<Output = Result<Decision, BadRequest>> {
        self.decide_costing(request, client, caller, NonZeroU32::MIN, now)
    }

    /// The same, for a request that counts as `cost` requests.
    pub async fn decide_costing(
        &self,
        request: &Request<'_>,
        client: Client,
        caller: Option<&Caller>,
        cost: NonZeroU32,
        now: Millis,
    ) -> Result<Decision, BadRequest> {
        let vouch = self.policy.auth().vouch.as_ref().filter(|_| caller.is_none());
        let Sender { user, has_token, mut pending } =
            match self.sender(request, &client, caller, vouch, now) {
                Ok(sender) => sender,
                Err(barred) => return Ok(barred.verdict(client).into()),
            };
        let mut matched = self.policy.match_rules(request, client, user)?;
        self.adjust(&mut matched, caller, cost);
        let mut permits = None;
        let mut verdict = self.count(matched, &mut permits, now).await;
        if let Some(pending) = pending.as_mut().filter(|pending| pending.is_newcomer()) {
            Box::pin(self.receive_newcomer(request, &mut verdict, pending, &mut permits, now))
                .await;
        }
        if vouch.is_some() {
            self.note_spender(&verdict);
        }
        self.record(&verdict);
        if verdict.is_refused() {
            self.strike(&verdict, now);
            return Ok(verdict.into());
        }
        if verdict.matched().user.is_some() {
            self.watch(request, &verdict, has_token, now);
        }
        let may_refund = |check: &Check| !self.policy.rules()[check.rule].refund_on.is_empty();
        if verdict.matched().checks.iter().any(may_refund) {
            pending.get_or_insert_default();
        }
        Ok(Decision { verdict, pending, permits })
    }

    /// Takes in the head of the origin's response: refunds by its status, and hears whose the
    /// request was. If the decision is refused afterwards, the response must be withheld.
    pub async fn settle(&self, decision: &mut Decision, status: StatusCode, headers: &HeaderMap) {
        let Some(pending) = decision.pending.take() else { return };
        if let Some(vouch) = &self.policy.auth().vouch {
            self.hear_origin(vouch, decision, *pending, status, OriginIdentity::on(headers)).await;
        }
        let verdict = &mut decision.verdict;
        if !verdict.is_refused() && !verdict.matched().hides_status {
            let is_due = |check: &Check| {
                !check.is_permit && self.policy.rules()[check.rule].refund_on.contains(status)
            };
            self.refund(verdict, is_due).await;
            verdict.note_refund(&self.policy, is_due);
        }
    }

    #[inline]
    pub(super) fn watch(
        &self,
        request: &Request<'_>,
        verdict: &Verdict,
        has_token: bool,
        now: Millis,
    ) {
        let now = self.clock.unix_time(now);
        self.lasting.watcher.observe(&self.policy, request, verdict, has_token, now);
    }

    #[inline(always)]
    pub(super) async fn count(
        &self,
        matched: RuleMatch,
        permits: &mut Option<ConcurrencyPermits>,
        now: Millis,
    ) -> Verdict {
        if permits.is_none() && matched.checks.iter().any(|check| check.is_permit) {
            *permits = Some(ConcurrencyPermits::none_yet(&self.tables.permits));
        }
        let permits = permits.as_ref();
        let standings = match &self.shared {
            Some(shared) if !matched.checks.is_empty() => {
                shared.decide(&matched.checks, permits, now).await
            }
            _ => self.tables.decide(&matched.checks, permits, now),
        };
        Verdict::new(&self.policy, matched, standings)
    }

    /// Gives back the charges of a verdict that are `due`.
    pub(super) async fn refund(&self, verdict: &Verdict, is_due: impl Fn(&Check) -> bool) {
        let due: Vec<_> =
            verdict.charged(&self.policy).filter(|(check, _)| is_due(check)).collect();
        let now = self.clock.now();
        match &self.shared {
            Some(shared) => shared.refund(due, now).await,
            None => due
                .into_iter()
                .for_each(|(check, standing)| _ = self.tables.refund(check, standing.at, now)),
        }
    }

    fn strike(&self, verdict: &Verdict, now: Millis) {
        if self.policy.ban().after.is_some()
            && let Some((address, _)) = verdict.strike(&self.policy)
        {
            self.strike_at(address, now);
        }
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn strike_at(&self, address: IpAddr, now: Millis) {
        let (ban, clients) = (self.policy.ban(), self.policy.clients());
        if ban.after.is_some() && !clients.is_protected(address) {
            self.lasting.registry.strike(clients.network(address), ban, self.clock.unix_time(now));
        }
    }

    pub(super) fn record(&self, verdict: &Verdict) {
        for (check, standing) in verdict.checks() {
            let rule = &self.policy.rules()[check.rule];
            // A rule with a limit and places has one outcome for the two.
            if check.is_permit && !rule.limits.is_empty() {
                continue;
            }
            let is_refused = standing.refused
                || rule.concurrency.is_some()
                    && verdict.checks().any(|(other, standing)| {
                        standing.refused && other.rule == check.rule && other.key == check.key
                    });
            self.stats[check.rule].record(match (is_refused, rule.mode) {
                (true, Mode::Enforce) => RuleOutcome::Refused,
                (true, _) => RuleOutcome::ShadowRefused,
                (false, _) if verdict.is_refused() => RuleOutcome::RefusedElsewhere,
                (false, _) => RuleOutcome::Allowed,
            });
        }
        if let Some(rule) = verdict.matched().exempted_by {
            self.stats[rule].record(RuleOutcome::Exempt);
        }
    }
}
