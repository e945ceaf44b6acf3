//! Whether a rule applies to a request whose path it matches.

use crate::{
    normalize::{Interpretation, Spelling},
    routing::Pattern,
    rules::{Rule, When},
};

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
