//! What one request shows to the watches.

use http::{HeaderMap, header};
use smallvec::SmallVec;

use super::{Fingerprint, Measure, WatchMetric, Watches};
use crate::{
    Request,
    normalize::{self, Framework, Interpretation, Interpretations, Spelling, params},
    routing::{Pattern, Routes, segments},
    rules::RuleSet,
};

/// One interpretation of a request, as one metric counts it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Observation<'a> {
    /// The metric that it adds to.
    pub metric: &'a WatchMetric,
    /// A hash of the id or page that was read, or `None` for what counts as new every time.
    pub item: Option<u64>,
    /// How the origin may understand the request.
    pub interpretation: &'a Interpretation<'a>,
}

impl Watches {
    /// Shows `see` what the request adds to each metric. Its interpretations count once between
    /// them, unless they name different items; a batch's entries add up.
    pub(crate) fn observe(
        &self,
        rules: &RuleSet,
        request: &Request,
        mut see: impl FnMut(Observation),
    ) {
        let mut interpretations = Interpretations::new();
        // Only shadow mode lets an unreadable request through. What was read of it still counts.
        let _ = normalize::read(rules.framework, &rules.base_path, request, &mut interpretations);
        let mut seen = SmallVec::<(u64, u16, Option<u64>), 4>::new();
        for interpretation in &interpretations {
            // WordPress prefers a JSON body's `id` or `page` to the URL's, even on a GET.
            let is_opaque = rules.framework == Framework::WordPress
                && interpretation.method.is_safe()
                && (request.has_body || announces_body(request.headers));
            let mut routes = Routes::new();
            self.router.find_routes(&interpretation.path, &mut routes);
            for route in routes {
                let watch = &self.all[route.rule as usize];
                let pattern = &watch.patterns[route.pattern as usize];
                if !pattern.accepts(&interpretation.method)
                    || pattern.is_rest_only && !interpretation.is_rest
                    || interpretation.spelling == Spelling::WithoutSuffix
                        && !pattern.ends_in_literal()
                {
                    continue;
                }
                for metric in &watch.metrics {
                    let names_one = pattern.captures().next().is_some();
                    let item = match &metric.measure {
                        Measure::Requests { .. } | Measure::ReadsAfterLogin { .. } => Some(None),
                        Measure::Ids if is_opaque => names_one.then_some(None),
                        Measure::Pages { .. } if is_opaque => (!names_one).then_some(None),
                        Measure::Ids => id(rules.framework, pattern, interpretation).map(Some),
                        Measure::Pages { parameters } => page(parameters, interpretation).map(Some),
                    };
                    if let Some(item) = item
                        && !seen.contains(&(metric.id, interpretation.entry, item))
                    {
                        seen.push((metric.id, interpretation.entry, item));
                        see(Observation { metric, item, interpretation });
                    }
                }
            }
        }
    }
}

/// All the values that the origin could take for the id, so that no decoy hides the real one.
fn id(framework: Framework, pattern: &Pattern, interpretation: &Interpretation) -> Option<u64> {
    let mut id = Fingerprint::default();
    for (position, name) in pattern.captures() {
        id.add_value(segments(&interpretation.path).nth(position).unwrap_or_default());
        if framework == Framework::WordPress {
            params::values(&interpretation.query, name).for_each(|value| id.add_value(&value));
        }
    }
    id.finish()
}

fn page(parameters: &[String], interpretation: &Interpretation) -> Option<u64> {
    let mut page = Fingerprint::default();
    for (name, value) in params::pairs(&interpretation.query) {
        let name = params::decode(name);
        if parameters.iter().any(|wanted| params::is_named(&name, wanted)) {
            page.add_value(&params::decode(value));
        }
    }
    page.finish()
}

/// All that a call to the decision listener shows of a body.
fn announces_body(headers: &HeaderMap) -> bool {
    headers.contains_key(header::TRANSFER_ENCODING)
        || headers.get(header::CONTENT_LENGTH).is_some_and(|length| length != "0")
}
