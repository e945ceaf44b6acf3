//! The keys under which a rule counts one interpretation of a request.

use std::borrow::Cow;

use http::header;
use smallvec::SmallVec;

use crate::{
    BadRequest, Request,
    identity::Key,
    normalize::{
        self, Framework, Interpretation,
        fields::{self, Fields, Found},
        params, push_distinct,
    },
    routing::{Pattern, segments},
    rules::{KeyPart, RuleMatch, RuleSet},
};

type Keys = SmallVec<Key, 1>;

impl RuleSet {
    /// One key, unless a part is repeated: the origin may then read any of its values.
    #[inline(never)]
    pub(super) fn keys(
        &self,
        parts: &[KeyPart],
        pattern: &Pattern,
        interpretation: &Interpretation,
        request: &Request,
        matched: &RuleMatch,
        fields: &mut Fields,
    ) -> Result<Keys, BadRequest> {
        let mut keys = Keys::new();
        for part in parts {
            let mut values = Keys::new();
            let mut add = |label, value: &[u8], secret| match value.trim_ascii() {
                [] => push_distinct(&mut values, self.clients.key(matched.client.address)),
                value => push_distinct(&mut values, Key::value(label, value, secret)),
            };
            match part {
                KeyPart::Ip => {}
                KeyPart::Global => values.push(Key::global()),
                KeyPart::User => values.extend(matched.user.as_deref().map(Key::user)),
                KeyPart::Path(name) => {
                    let segment =
                        pattern.capture(name).and_then(|at| segments(&interpretation.path).nth(at));
                    let segment = segment.unwrap_or_default();
                    add("path", segment, false)?;
                    if self.framework == Framework::WordPress {
                        let in_body = fields.get(name, request, interpretation);
                        for id in wordpress_ids(name, segment, interpretation, in_body)? {
                            add("path", &id, false)?;
                        }
                    }
                }
                KeyPart::Query(name) => {
                    params::values(&interpretation.query, name)
                        .try_for_each(|value| add("query", &value, true))?;
                }
                KeyPart::Body(name) => {
                    let found = fields.get(name, request, interpretation);
                    let too_large = found.is_partial.then_some(BadRequest::BodyTooLarge);
                    found.problem.or(too_large).map_or(Ok(()), Err)?;
                    let mut add = |value: &[u8]| {
                        add("body", &fields::normalised(value, self.framework)?, true)
                    };
                    found.values.iter().try_for_each(|value| add(value))?;
                    // Most frameworks look in the query too.
                    for name in fields::form_names(name) {
                        params::values(&interpretation.query, &name)
                            .try_for_each(|value| add(&value))?;
                    }
                }
                KeyPart::Header(name) => {
                    let is_named = |given: &header::HeaderName| {
                        normalize::is_same_to_cgi(given.as_str(), name.as_str())
                    };
                    let mut lines = request.headers.iter().filter(|(given, _)| is_named(given));
                    lines.try_for_each(|(_, line)| {
                        add("header", &self.auth.one_spelling(name, line.as_bytes()), true)
                    })?;
                }
            }
            // An origin that tells `X_Id` from `X-Id` may find the part missing.
            let lacks_exact =
                matches!(part, KeyPart::Header(name) if !request.headers.contains_key(name));
            // The address stands in for a missing part: nobody escapes, and strangers share nothing.
            if values.is_empty() || lacks_exact {
                push_distinct(&mut values, self.clients.key(matched.client.address))?;
            }
            for start in std::mem::replace(&mut keys, Keys::new()) {
                values
                    .iter()
                    .try_for_each(|value| push_distinct(&mut keys, start.joined(value)))?;
            }
            if keys.is_empty() {
                keys = values;
            }
        }
        Ok(keys)
    }
}

/// What WordPress may hand a handler in place of the route's `segment`: a parameter of that name in
/// the query or body, as it is written or as a number. An empty one stands for any that is hidden.
/// One in the unsearched part of an upload is left to the guard.
fn wordpress_ids<'a>(
    name: &'a str,
    segment: &'a [u8],
    interpretation: &'a Interpretation,
    in_body: &'a Found,
) -> Result<impl Iterator<Item = Cow<'a, [u8]>>, BadRequest> {
    if let Some(many @ BadRequest::TooManyInterpretations) = in_body.problem {
        return Err(many);
    }
    let written =
        params::values(&interpretation.query, name).chain(in_body.values.iter().map(Cow::from));
    let with_number = |id: Cow<'a, [u8]>| {
        let number = params::as_id(&id).map(|number| number.to_string().into_bytes().into());
        std::iter::once(id).chain(number)
    };
    let ids = written.filter(move |id| **id != *segment).flat_map(with_number);
    Ok(ids.chain(in_body.problem.map(|_| Cow::default())))
}
