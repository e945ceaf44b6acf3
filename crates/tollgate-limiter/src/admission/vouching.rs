//! Requests whose credential only the origin can verify.

use http::{HeaderMap, HeaderValue, StatusCode};
use tollgate_core::{
    OwnedRequest, Request, Verdict,
    identity::{
        OriginIdentity, UserId, Vouch, X_TOLLGATE_EXPECTS, X_TOLLGATE_SPENT, X_TOLLGATE_SUSPENDED,
        X_TOLLGATE_USER, user_list,
    },
    rules::{Check, Mode, RuleMatch, Standings},
    time::Millis,
};

use super::{
    decide::Overrides,
    engine::Engine,
    vouch_cache::{Credential, Known},
};
use crate::store::interface::permits::ConcurrencyPermits;

/// Stands for any user.
const ANYONE: &str = "?";

/// What is kept of a request until the origin has said whose its credential is.
#[derive(Default)]
pub(super) struct Unconfirmed {
    credential: Option<Credential>,
    /// What was known of the credential.
    known: Option<Known>,
    /// Kept if the credential may turn out to be another user's than the verdict has.
    request: Option<OwnedRequest>,
    /// What the request would have got, had it not been given the allowance for unknown credentials.
    refusal: Option<Verdict>,
    /// The users for whom the origin should not run this write.
    spent: Option<HeaderValue>,
}

impl Unconfirmed {
    /// Whether the request has a credential that is not known to be a user's.
    pub fn is_newcomer(&self) -> bool {
        self.credential.is_some() && self.known.as_ref().is_none_or(|known| known.user.is_none())
    }
}

impl Engine {
    /// Replaces `user` if the origin has vouched for the request's credential.
    pub(super) fn recognise(
        &self,
        vouch: &Vouch,
        request: &Request,
        user: &mut Option<UserId>,
        now: Millis,
    ) -> Option<Box<Unconfirmed>> {
        let Some(credential) = self.state.vouches.credential(vouch, request, user.is_some()) else {
            // The origin may yet find a suspended user in a credential that is not looked for here.
            return self.state.moderation.accounts.suspended_list().map(|_| Box::default());
        };
        let known = self.state.vouches.recall(credential, now);
        if let Some(Known { user: Some(vouched), .. }) = &known {
            *user = Some(vouched.clone());
        }
        Some(Box::new(Unconfirmed {
            credential: Some(credential),
            known,
            ..Unconfirmed::default()
        }))
    }

    /// Prepares for the origin to name the user of a new credential. A request that was refused
    /// only for being anonymous may pass on the allowance.
    pub(super) async fn receive_newcomer(
        &self,
        request: &Request<'_>,
        verdict: &mut Verdict,
        unconfirmed: &mut Unconfirmed,
        permits: &mut Option<ConcurrencyPermits>,
        now: Millis,
    ) {
        if verdict.is_refused()
            && unconfirmed.known.is_none()
            && verdict.matched().user.is_none()
            && let Some(matched) = self.match_on_allowance(request, verdict)
        {
            let second = self.judge(matched, permits, now).await;
            if !second.is_refused() {
                unconfirmed.refusal = Some(std::mem::replace(verdict, second));
            }
        }
        if !verdict.is_refused() {
            unconfirmed.request = Some((*request).into());
            // A read can be withheld afterwards. A write must be stopped before it runs.
            unconfirmed.spent = (!verdict.matched().is_safe)
                .then(|| self.spent_users(request, verdict, now))
                .flatten();
        }
    }

    /// Remembers a user who has reached a limit, and may come back under a new credential.
    pub(super) fn note_spender(&self, verdict: &Verdict) {
        if let Some(user) = &verdict.matched().user
            && verdict.checks().any(|(check, standing)| {
                standing.remaining < check.cost
                    && self.policy().rules()[check.rule].is_per_account()
            })
        {
            self.state.vouches.note_spender(user);
        }
    }

    /// Those of them who would be refused this request.
    fn spent_users(
        &self,
        request: &Request,
        verdict: &Verdict,
        now: Millis,
    ) -> Option<HeaderValue> {
        let mut users = Some(self.state.vouches.spenders()).filter(|users| !users.is_empty())?;
        // Matched once, since that reads the body.
        let mut matched = self
            .policy()
            .match_rules(request, verdict.matched().client, Some(ANYONE.into()))
            .ok()?;
        matched.checks.retain(|check| {
            let rule = &self.policy().rules()[check.rule];
            rule.is_per_account() && rule.mode == Mode::Enforce && !check.is_permit
        });
        users.retain(|user| {
            let checks = matched.checks.iter().map(|check| check.for_other_user(ANYONE, user));
            let mut own = RuleMatch {
                checks: checks.collect(),
                ..RuleMatch::empty(matched.client, Some(user.clone()))
            };
            self.adjust(&mut own, Overrides::NONE);
            let mut standings = own.checks.iter().map(|check| self.store.local().peek(check, now));
            standings.any(|standing| standing.refused && !standing.shared)
        });
        (1..=users.len())
            .rev()
            .find_map(|count| user_list(users[..count].iter().map(|user| &**user)))
    }

    /// The allowance, in place of the checks that a user would be spared.
    fn match_on_allowance(&self, request: &Request, refusal: &Verdict) -> Option<RuleMatch> {
        let mut matched = refusal.matched().clone();
        let as_user =
            self.policy().match_rules(request, matched.client, Some(ANYONE.into())).ok()?;
        // An anonymous request has a user's checks only for a token that is just outside its time.
        let stays = |check: &Check| {
            check.key.has_user() || as_user.checks.iter().any(|own| own.has_same_counter(check))
        };
        let is_enforced = |check: &Check| self.policy().rules()[check.rule].mode == Mode::Enforce;
        if refusal
            .checks()
            .any(|(check, standing)| standing.refused && is_enforced(check) && stays(check))
        {
            return None;
        }
        matched.checks.retain(|check| stays(check));
        let allowance = self.policy().auth().vouch.as_ref()?.allowance;
        matched.checks.push(Check::new(
            allowance,
            self.policy().clients().key(matched.client.address),
            1,
        ));
        Some(matched)
    }

    /// Sets the headers with which an origin that vouches can stop a request before its handler
    /// runs, in place of any that the client sent.
    pub(super) fn brief_origin(&self, unconfirmed: Option<&Unconfirmed>, headers: &mut HeaderMap) {
        for name in
            [&X_TOLLGATE_USER, &X_TOLLGATE_SUSPENDED, &X_TOLLGATE_SPENT, &X_TOLLGATE_EXPECTS]
        {
            headers.remove(name);
        }
        if self.policy().mode() != Mode::Enforce {
            return;
        }
        if let Some(list) = self.state.moderation.accounts.suspended_list() {
            headers.insert(&X_TOLLGATE_SUSPENDED, list);
        }
        let Some(unconfirmed) = unconfirmed else { return };
        if let Some(list) = &unconfirmed.spent {
            headers.insert(&X_TOLLGATE_SPENT, list.clone());
        }
        if unconfirmed.refusal.is_some() {
            headers.insert(&X_TOLLGATE_EXPECTS, HeaderValue::from_static("user"));
        }
    }

    pub(super) async fn confirm_user(
        &self,
        verdict: &mut Verdict,
        permits: &mut Option<ConcurrencyPermits>,
        unconfirmed: Unconfirmed,
        status: StatusCode,
        identity: OriginIdentity,
    ) {
        let Some(vouch) = &self.policy().auth().vouch else { return };
        let (now, vouches) = (self.clock.now(), &self.state.vouches);
        let remember = |user| {
            let known = Known { user, until: now + vouch.remember };
            unconfirmed
                .credential
                .into_iter()
                .for_each(|credential| vouches.remember(credential, known.clone()));
        };
        let OriginIdentity::User(user) = identity else {
            if let Some(refusal) = unconfirmed.refusal.filter(|_| !status.is_server_error()) {
                // A stale cookie in a tab that polls must not use up its colleagues' allowance.
                if identity != OriginIdentity::Cached {
                    remember(None);
                }
                // A write that has run is not reported as refused.
                if verdict.matched().is_safe || status == StatusCode::TOO_MANY_REQUESTS {
                    *verdict = refusal;
                }
            } else if identity == OriginIdentity::Nobody
                && unconfirmed.known.is_some_and(|known| known.user.is_some())
            {
                unconfirmed
                    .credential
                    .into_iter()
                    .for_each(|credential| vouches.forget(credential));
            }
            return;
        };
        let is_fresh = |known: &Known| {
            known.user.as_ref() == Some(&user) && known.until > now + vouch.remember / 2
        };
        if !unconfirmed.known.as_ref().is_some_and(is_fresh) {
            remember(Some(user.clone()));
        }
        if self.is_suspended(&user) {
            *verdict = Verdict::suspended(verdict.matched().client, user);
        } else if let Some(request) =
            unconfirmed.request.filter(|_| verdict.matched().user.as_ref() != Some(&user))
        {
            self.move_charge(&request.request(), verdict, permits, user, status, now).await;
        }
    }

    async fn judge(
        &self,
        matched: RuleMatch,
        permits: &mut Option<ConcurrencyPermits>,
        now: Millis,
    ) -> Verdict {
        let standings = self.count(&matched.checks, permits, now).await;
        Verdict::new(self.policy(), matched, standings)
    }

    /// A write that ran although one limit was spent still counts toward the others, and is watched.
    async fn charge_what_fits(&self, request: &Request<'_>, refusal: Verdict, now: Millis) {
        let mut fits = refusal.standings().iter().map(|standing| !standing.refused);
        let mut matched = refusal.matched().clone();
        matched.checks.retain(|_| fits.next() == Some(true));
        let verdict = self.judge(matched, &mut None, now).await;
        self.watch(request, &verdict, false, now);
    }

    /// Charges a user for a request that was counted as somebody else's, and gives back the rest.
    async fn move_charge(
        &self,
        request: &Request<'_>,
        verdict: &mut Verdict,
        permits: &mut Option<ConcurrencyPermits>,
        user: UserId,
        status: StatusCode,
        now: Millis,
    ) {
        let Ok(mut matched) =
            self.policy().match_rules(request, verdict.matched().client, Some(user))
        else {
            return;
        };
        self.adjust(&mut matched, Overrides::NONE);
        let is_among =
            |checks: &[Check], check: &Check| checks.iter().any(|own| own.has_same_counter(check));
        let all = matched.checks.clone();
        // A write has run: it needs no permit, and the lack of one must not spare the user its cost.
        let is_safe = matched.is_safe;
        matched.checks.retain(|check| is_safe || !check.is_permit);
        matched.checks.retain(|check| !is_among(&verdict.matched().checks, check));
        let moved = self.judge(matched, permits, now).await;
        self.note_spender(&moved);
        self.record(&moved);
        if moved.is_refused() {
            // The first charge stays, so that fresh credentials run out. A write that has run is not denied.
            if is_safe || status == StatusCode::TOO_MANY_REQUESTS {
                *verdict = moved;
            } else {
                self.charge_what_fits(request, moved, now).await;
            }
            return;
        }
        self.refund(verdict, |check| !check.is_permit && !is_among(&all, check)).await;
        for check in verdict.matched().checks.iter().filter(|check| !is_among(&all, check)) {
            if let Some(permits) = permits.as_ref().filter(|_| check.is_permit) {
                permits.give_up(&self.store.local().counter_id(check));
            }
        }
        let (mut matched, mut standings) =
            (moved.matched().clone(), Standings::from(moved.standings()));
        for (check, standing) in verdict.checks().filter(|(check, _)| is_among(&all, check)) {
            matched.checks.push(check.clone());
            standings.push(*standing);
        }
        *verdict = Verdict::new(self.policy(), matched, standings);
        self.watch(request, verdict, false, now);
    }
}
