//! A rule, checked and ready to apply.

use std::sync::Arc;

use http::HeaderName;

use super::{Check, KeyPart, statuses::Statuses};
use crate::{
    algorithms::{Algorithm, Limit, Standing},
    normalize::Framework,
    routing::{HostPattern, Pattern},
    text::keyword_enum,
    time::Millis,
};

keyword_enum! {
    /// Whether limits are applied, from the most to the least strict.
    #[derive(Default, PartialOrd, Ord)]
    Mode {
        /// Refuse what is over a limit.
        #[default]
        Enforce = "enforce",
        /// Count and log, but refuse nobody.
        Shadow = "shadow",
        /// Count nothing.
        Off = "off",
    }
}

keyword_enum! {
    /// The requests that a rule is for.
    When {
        /// Those with a user.
        Authenticated = "authenticated",
        /// Those without one.
        Anonymous = "anonymous",
    }
}

keyword_enum! {
    /// What a rule does while the shared store is down.
    #[derive(Default)]
    OnFailure {
        /// Carry on from the last counts that this instance saw.
        #[default]
        Local = "local",
        /// Let requests through uncounted.
        Allow = "allow",
        /// Answer 503.
        Refuse = "refuse",
    }
}

/// The most limits that one rule can have.
pub const MAX_TIERS: usize = 8;

/// One `[[rule]]`, checked and ready to apply.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rule {
    /// The name that its counters are kept under.
    pub name: String,
    /// The routes that it applies to.
    pub patterns: Vec<Pattern>,
    /// Empty for any host.
    pub hosts: Vec<HostPattern>,
    /// Whether it is only for users, or only for requests without one.
    pub when: Option<When>,
    /// What it counts by.
    pub key: Vec<KeyPart>,
    /// Empty for an exemption, and for a rule with `concurrency` alone.
    pub limits: Vec<Limit>,
    /// The name of each limit.
    pub tiers: Vec<String>,
    /// What one request spends.
    pub cost: u32,
    /// Later rules apply too.
    pub continues: bool,
    /// The laxer of the rule's own mode and the policy's.
    pub mode: Mode,
    /// What it does while the shared store is down.
    pub on_failure: OnFailure,
    /// A refusal counts toward a ban.
    pub strikes: bool,
    /// So does one on a user's counter, although other accounts may share the user's address.
    pub strikes_users: bool,
    /// The origin's answers that give the charge back.
    pub refund_on: Statuses,
    /// The cap on requests in flight.
    pub concurrency: Option<Concurrency>,
    /// What it counts different values of, in place of requests.
    pub distinct: Option<Distinct>,
}

/// A cap on the requests of one key that are in flight.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Concurrency {
    /// The cap as one fixed limit, whose window is the wait that a refused client is told.
    pub limit: Arc<[Limit]>,
    /// Its name in responses and logs.
    pub tier: String,
    /// Whether a refusal because too many requests are in flight counts toward a ban.
    pub strikes: bool,
}

impl Concurrency {
    /// The most requests in flight.
    pub fn most(&self) -> u32 {
        self.limit[0].amount
    }
}

/// The rule's limits count different values of these parts.
#[derive(Clone, Debug)]
pub struct Distinct {
    /// The parts of a request that make up one value.
    pub parts: Vec<KeyPart>,
    /// How many earlier rules have the option.
    pub(crate) rank: usize,
}

impl Rule {
    /// Whether a request can lack the first part of the key, and so be counted by its address.
    pub fn can_fall_back_to_address(&self) -> bool {
        match self.key[0] {
            KeyPart::User => self.when != Some(When::Authenticated),
            KeyPart::Query(_) | KeyPart::Header(_) | KeyPart::Body(_) => true,
            KeyPart::Ip | KeyPart::Global | KeyPart::Path(_) => false,
        }
    }

    /// Whether any refusal by its limits can count toward a ban.
    pub fn can_strike(&self) -> bool {
        let counts_only_users = self.is_per_account() && self.when == Some(When::Authenticated);
        self.strikes && (self.strikes_users || !counts_only_users)
    }

    /// Whether it counts nothing.
    pub fn is_exempt(&self) -> bool {
        self.limits.is_empty() && self.concurrency.is_none()
    }

    /// Every part of a request that it counts by: those of `key`, then those of `distinct`.
    pub fn parts(&self) -> impl Iterator<Item = &KeyPart> {
        self.key.iter().chain(self.distinct.iter().flat_map(|distinct| &distinct.parts))
    }

    pub(crate) fn reads_body(&self, framework: Framework) -> bool {
        self.parts().any(|part| part.reads_body(framework))
    }

    /// In words, the options that are not the default, but for `mode` and `concurrency`.
    pub fn options(&self) -> Vec<String> {
        let mut words = self.counting_options(&self.limits);
        words.extend((self.cost > 1).then(|| format!("cost {}", self.cost)));
        words.extend(self.continues.then(|| "continue".to_owned()));
        words
    }

    /// Those that say how `limits` count, which are the rule's or a client's own.
    pub(crate) fn counting_options(&self, limits: &[Limit]) -> Vec<String> {
        let algorithm = limits.first().filter(|limit| limit.algorithm != Algorithm::Fixed);
        let burst = limits.iter().find(|limit| limit.capacity != limit.amount);
        let distinct = self.distinct.as_ref().map(|own| own.parts.iter().map(KeyPart::to_string));
        let words = [
            algorithm.map(|limit| limit.algorithm.as_str().to_owned()),
            burst.map(|limit| format!("burst {}", limit.capacity)),
            distinct.map(|parts| format!("distinct {}", parts.collect::<Vec<_>>().join(" + "))),
            (!self.refund_on.is_empty()).then(|| format!("refund on {}", self.refund_on)),
        ];
        words.into_iter().flatten().collect()
    }

    /// The name and the window of the limit that a standing tells of.
    #[inline]
    pub fn tier(&self, check: &Check, standing: &Standing) -> (&str, Millis) {
        let tier = usize::from(standing.tier);
        match self.concurrency_of(check) {
            Some(concurrency) => (&concurrency.tier, concurrency.limit[0].window),
            None => (&self.tiers[tier], self.limits[tier].window),
        }
    }

    /// Whether a refusal by this check counts toward a ban. `names_user` tells the headers that
    /// carry the credential of the request's user, whose counter is as much that user's.
    pub(crate) fn strikes_for(
        &self,
        check: &Check,
        names_user: impl Fn(&HeaderName) -> bool,
    ) -> bool {
        let is_credential =
            |part: &KeyPart| matches!(part, KeyPart::Header(name) if names_user(name));
        let is_users = check.key.has_user()
            || check.key.has_part("header") && self.key.iter().any(is_credential);
        self.concurrency_of(check).map_or(self.strikes, |concurrency| concurrency.strikes)
            && (self.strikes_users || !is_users)
    }

    #[inline]
    fn concurrency_of(&self, check: &Check) -> Option<&Concurrency> {
        self.concurrency.as_ref().filter(|_| check.is_permit)
    }
}
