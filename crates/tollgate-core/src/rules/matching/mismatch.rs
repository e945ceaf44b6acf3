//! Whether a rule applies to a request whose path it matches.

use crate::{
    normalize::{Interpretation, Spelling},
    routing::Pattern,
    rules::{Rule, When},
};

/// Why a rule is passed over although one of its patterns has the interpretation's path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mismatch {
    NotRest,
    Spelling,
    Method,
    When,
    Host,
}

#[inline]
pub(crate) fn mismatch(
    rule: &Rule,
    pattern: &Pattern,
    interpretation: &Interpretation,
    host: &[u8],
    authenticated: bool,
) -> Option<Mismatch> {
    let spelling_fits = match interpretation.spelling {
        Spelling::Exact => !rule.is_exempt() || pattern.is_spelt_like(&interpretation.path),
        Spelling::Respelt => !rule.is_exempt() || !pattern.has_path,
        Spelling::WithoutSuffix => !rule.is_exempt() && pattern.ends_in_literal(),
    };
    if pattern.is_rest_only && !interpretation.is_rest {
        Some(Mismatch::NotRest)
    } else if !spelling_fits {
        Some(Mismatch::Spelling)
    } else if !pattern.accepts(&interpretation.method) {
        Some(Mismatch::Method)
    } else if rule.when.is_some_and(|when| (when == When::Authenticated) != authenticated) {
        Some(Mismatch::When)
    } else if !rule.hosts.is_empty() && !rule.hosts.iter().any(|pattern| pattern.matches(host)) {
        Some(Mismatch::Host)
    } else {
        None
    }
}
