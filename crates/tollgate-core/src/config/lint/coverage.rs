//! Whether some rules, between them, match every request that another does.

use std::borrow::Cow;

use http::Method;

use crate::{
    routing::{HostPattern, Pattern, Segment},
    rules::{Rule, When},
};

/// If `others` match all of `rule`'s requests, one of those that do.
pub(super) fn covered<'a>(others: &[&'a Rule], rule: &Rule) -> Option<&'a Rule> {
    rule.patterns.iter().try_fold(None, |_, own| covered_pattern(others, rule, own).map(Some))?
}

/// The same, for one of its patterns.
pub(super) fn covered_pattern<'a>(
    others: &[&'a Rule],
    rule: &Rule,
    pattern: &Pattern,
) -> Option<&'a Rule> {
    let mut found = None;
    for when in [When::Authenticated, When::Anonymous] {
        if rule.when.is_some_and(|own| own != when) {
            continue;
        }
        for host in each_or_any(&rule.hosts) {
            for method in each_or_any(&pattern.methods) {
                found = Some(Share { when, host, method }.taker(others, pattern)?);
            }
        }
    }
    found
}

fn each_or_any<T>(items: &[T]) -> impl Iterator<Item = Option<&T>> {
    items.iter().map(Some).chain(items.is_empty().then_some(None))
}

/// A part of a rule's requests. `None` stands for any.
struct Share<'a> {
    when: When,
    host: Option<&'a HostPattern>,
    method: Option<&'a Method>,
}

impl Share<'_> {
    fn taker<'a>(&self, others: &[&'a Rule], pattern: &Pattern) -> Option<&'a Rule> {
        let find = |path: &Pattern| others.iter().copied().find(|other| self.is_in(other, path));
        let mut rest = Cow::Borrowed(pattern);
        loop {
            if let found @ Some(_) = find(&rest) {
                return found;
            }
            let (shortest, longer) = split_open_end(&rest)?;
            find(&shortest)?;
            rest = Cow::Owned(longer);
        }
    }

    fn is_in(&self, other: &Rule, path: &Pattern) -> bool {
        let has_host = |host| other.hosts.iter().any(|own| own.covers(host));
        let has_path = |own: &Pattern| {
            own.covers(self.method, path) && (!other.is_exempt() || has_same_case(own, path))
        };
        other.when.is_none_or(|own| own == self.when)
            && (other.hosts.is_empty() || self.host.is_some_and(has_host))
            && other.patterns.iter().any(has_path)
    }
}

/// `/a/*` as `/a` and `/a/{next}/*`. `None` if the pattern has no `*`.
fn split_open_end(pattern: &Pattern) -> Option<(Pattern, Pattern)> {
    pattern.open_ended.then(|| {
        let (mut shortest, mut longer) = (pattern.clone(), pattern.clone());
        shortest.open_ended = false;
        longer.segments.push(Segment::Capture(String::new()));
        (shortest, longer)
    })
}

/// An exemption takes only the letter case that it is written in.
fn has_same_case(own: &Pattern, other: &Pattern) -> bool {
    own.segments
        .iter()
        .zip(&other.segments)
        .all(|(own, other)| matches!(own, Segment::Capture(_)) || own == other)
}
