//! From a request to the counters that it must be charged to.

mod body_use;
mod keys;
mod options;

use std::sync::Arc;

use http::{Method, header};
use smallvec::SmallVec;

pub use self::options::Values;
use super::{
    key::{Key, KeyPart},
    routing::{Pattern, Routes},
    rule::{Mode, Rule, When},
};
use crate::{
    BadRequest, Policy, Request,
    algorithms::Limit,
    identity::{Client, Hop, UserId},
    normalize::{
        Framework, Interpretation, Interpretations, Spelling,
        fields::Fields,
        push_distinct, {self},
    },
};

pub static X_FORWARDED_HOST: header::HeaderName =
    header::HeaderName::from_static("x-forwarded-host");

/// One counter of one rule, and what the request costs it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Check {
    /// The position in [`Policy::rules`].
    pub rule: usize,
    pub key: Key,
    pub cost: u32,
    /// An account's own limits, in place of the rule's. Their windows and algorithm are the same.
    pub own_limits: Option<Arc<[Limit]>>,
    /// It asks for a place under `concurrency`, which is then its own limit.
    pub is_permit: bool,
    /// Under `distinct`, what is charged beyond `cost` if it is new.
    pub values: Option<Arc<Values>>,
}

impl Check {
    #[inline(always)]
    pub fn new(rule: usize, key: Key, cost: u32) -> Self {
        Self { rule, key, cost, own_limits: None, is_permit: false, values: None }
    }

    /// The limits that it is held to, given those of its rule.
    #[inline(always)]
    pub fn limits<'a>(&'a self, usual: &'a [Limit]) -> &'a [Limit] {
        self.own_limits.as_deref().unwrap_or(usual)
    }

    /// What this check of user `from` would be for the same request by user `to`.
    pub fn for_other_user(&self, from: &str, to: &str) -> Self {
        let values = self.values.as_ref().map(|values| {
            let markers = values.markers.iter().map(|marker| marker.for_other_user(from, to));
            Arc::new(Values { markers: markers.collect(), cost: values.cost })
        });
        Self { key: self.key.for_other_user(from, to), values, ..self.clone() }
    }

    pub fn has_same_counter(&self, other: &Self) -> bool {
        self.rule == other.rule && self.key == other.key && self.is_permit == other.is_permit
    }
}

#[derive(Clone, Debug)]
pub struct RuleMatch {
    pub client: Client,
    pub user: Option<UserId>,
    /// No two have the same counter.
    pub checks: SmallVec<Check, 1>,
    /// The exemption that the request met, if any.
    pub exempted_by: Option<usize>,
    /// Every reading is a read, so sending it to the origin twice is harmless.
    pub is_safe: bool,
    /// The origin may answer 200 whatever happens, so its status earns no refund.
    pub hides_status: bool,
}

impl RuleMatch {
    #[inline]
    pub fn empty(client: Client, user: Option<UserId>) -> Self {
        Self {
            client,
            user,
            checks: SmallVec::new(),
            exempted_by: None,
            is_safe: false,
            hides_status: false,
        }
    }
}

impl Policy {
    pub fn match_rules(
        &self,
        request: &Request,
        client: Client,
        user: Option<UserId>,
    ) -> Result<RuleMatch, BadRequest> {
        // Even from the allow list: one of the lines may be a suspended user's.
        if self.auth.is_repeated(&client, request.headers) && self.mode == Mode::Enforce {
            return Err(BadRequest::RepeatedCredential);
        }
        let mut matched = RuleMatch::empty(client, user);
        let mut readings = Interpretations::new();
        let read = normalize::read(self.framework, &self.base_path, request, &mut readings);
        matched.is_safe = read.is_ok() && readings.iter().all(|reading| reading.method.is_safe());
        if !self.limits(&client) {
            return Ok(matched);
        }
        let planned = read.and_then(|()| {
            if readings.iter().all(|reading| reading.method == Method::OPTIONS)
                && is_preflight(request)
            {
                matched.checks.push(Check::new(
                    self.preflight,
                    self.clients.key(client.address),
                    1,
                ));
                return Ok(());
            }
            self.match_interpretations(request, &readings, &mut matched)
        });
        match planned {
            // Shadow mode refuses nobody, not even a request that cannot be counted.
            Err(bad) if self.mode == Mode::Enforce => Err(bad),
            _ => Ok(matched),
        }
    }

    /// Whether this client's requests are counted at all.
    pub(crate) fn limits(&self, client: &Client) -> bool {
        self.mode != Mode::Off
            && !client.address.is_some_and(|address| self.clients.is_allow_listed(address))
    }

    fn match_interpretations(
        &self,
        request: &Request,
        readings: &[Interpretation],
        matched: &mut RuleMatch,
    ) -> Result<(), BadRequest> {
        let hosts = self.hosts(request, &matched.client)?;
        // What a batch's entries cost each check so far, by the check's position.
        let mut entry_costs = Vec::new();
        let mut fields = Fields::default();
        for reading in readings {
            for host in &hosts {
                let mut applied = None;
                let mut routes = Routes::new();
                self.router.find_routes_on(host, &reading.path, &mut routes);
                for route in &routes {
                    let index = route.rule as usize;
                    let rule = &self.rules[index];
                    let pattern = &rule.patterns[route.pattern as usize];
                    if applied == Some(index)
                        || misfit(rule, pattern, reading, host, matched.user.is_some()).is_some()
                    {
                        continue;
                    }
                    applied = Some(index);
                    if rule.is_exempt() {
                        matched.exempted_by = Some(index);
                        break;
                    }
                    if !rule.refund_on.is_empty() && self.framework == Framework::WordPress {
                        matched.hides_status |= normalize::hides_status(reading);
                    }
                    let mut add = |checks: &mut _, key| {
                        add_check(
                            checks,
                            &mut entry_costs,
                            Check::new(index, key, rule.cost),
                            reading.entry,
                        )
                        .map(drop)
                    };
                    if rule.concurrency.is_some() || rule.distinct.is_some() {
                        let parts = rule.distinct.as_ref().map_or(&[][..], |own| &own.parts);
                        let values =
                            self.keys(parts, pattern, reading, request, matched, &mut fields)?;
                        for key in
                            self.keys(&rule.key, pattern, reading, request, matched, &mut fields)?
                        {
                            let (check, entry) = (Check::new(index, key, rule.cost), reading.entry);
                            self.add_with_options(
                                matched,
                                &mut entry_costs,
                                check,
                                &values,
                                entry,
                            )?;
                        }
                    } else if let [KeyPart::Ip] = rule.key[..] {
                        add(&mut matched.checks, self.clients.key(matched.client.address))?;
                    } else {
                        let keys =
                            self.keys(&rule.key, pattern, reading, request, matched, &mut fields)?;
                        keys.into_iter().try_for_each(|key| add(&mut matched.checks, key))?;
                    }
                    if !rule.continues {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The origin may route on `Host` or on what a trusted proxy forwarded.
    pub(crate) fn hosts<'a>(
        &self,
        request: &Request<'a>,
        client: &Client,
    ) -> Result<SmallVec<&'a [u8], 2>, BadRequest> {
        if !self.has_host_rules {
            return Ok(SmallVec::from([&[][..]]));
        }
        let mut hosts = SmallVec::from([request.authority().unwrap_or_default()]);
        if client.peer == Hop::Proxy {
            for line in request.headers.get_all(&X_FORWARDED_HOST) {
                line.as_bytes()
                    .split(|byte| *byte == b',')
                    .try_for_each(|host| push_distinct(&mut hosts, host))?;
            }
        }
        Ok(hosts)
    }
}

fn is_preflight(request: &Request) -> bool {
    request.headers.contains_key(header::ORIGIN)
        && request.headers.contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

/// Why a rule is passed over although one of its patterns has the reading's path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Misfit {
    NotRest,
    Spelling,
    Method,
    When,
    Host,
}

#[inline]
pub(crate) fn misfit(
    rule: &Rule,
    pattern: &Pattern,
    reading: &Interpretation,
    host: &[u8],
    authenticated: bool,
) -> Option<Misfit> {
    let spelling_fits = match reading.spelling {
        Spelling::Exact => !rule.is_exempt() || pattern.is_spelt_like(&reading.path),
        Spelling::Respelt => !rule.is_exempt() || !pattern.has_path,
        Spelling::WithoutSuffix => !rule.is_exempt() && pattern.ends_in_literal(),
    };
    if pattern.is_rest_only && !reading.is_rest {
        Some(Misfit::NotRest)
    } else if !spelling_fits {
        Some(Misfit::Spelling)
    } else if !pattern.accepts(&reading.method) {
        Some(Misfit::Method)
    } else if rule.when.is_some_and(|when| (when == When::Authenticated) != authenticated) {
        Some(Misfit::When)
    } else if !rule.hosts.is_empty() && !rule.hosts.iter().any(|pattern| pattern.matches(host)) {
        Some(Misfit::Host)
    } else {
        None
    }
}

/// The most counters that one request can touch.
const MAX_CHECKS: usize = 256;

#[derive(Clone, Copy, Default)]
struct EntryCost {
    last_entry: u16,
    total: u32,
}

/// Readings of one request are charged once between them; a batch's entries add up. Gives the
/// check's position.
fn add_check(
    checks: &mut SmallVec<Check, 1>,
    entry_costs: &mut Vec<EntryCost>,
    check: Check,
    entry: u16,
) -> Result<usize, BadRequest> {
    let cost = check.cost;
    let index = checks.iter().position(|known| known.has_same_counter(&check));
    let index = index.unwrap_or_else(|| {
        checks.push(check);
        checks.len() - 1
    });
    if entry > 0 {
        entry_costs.resize(checks.len(), EntryCost::default());
        let so_far = &mut entry_costs[index];
        if so_far.last_entry != entry {
            *so_far = EntryCost { last_entry: entry, total: so_far.total.saturating_add(cost) };
            checks[index].cost = so_far.total;
        }
    }
    if checks.len() > MAX_CHECKS { Err(BadRequest::TooManyInterpretations) } else { Ok(index) }
}
