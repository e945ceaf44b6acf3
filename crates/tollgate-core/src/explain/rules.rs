//! Why each rule did or did not apply to each interpretation.

use serde::Serialize;

use crate::{
    Policy, Request,
    identity::Client,
    normalize::{self, Interpretation, Interpretations, Spelling},
    routing::Routes,
    rules::{Mismatch, Mode, Rule, When, mismatch},
};

/// One way in which the origin may understand a request, and what each rule makes of it.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct InterpretationExplanation {
    /// The method that the origin would see.
    pub method: String,
    /// The path that the origin would see.
    pub path: String,
    /// Only where a rule has a `host`.
    pub host: Option<String>,
    /// How the origin could come to read the request so.
    pub origin: String,
    /// Each of the file's rules, in order.
    pub rules: Vec<RuleExplanation>,
}

/// Whether one rule applies, and why.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct RuleExplanation {
    /// The rule's name.
    pub rule: String,
    /// Whether it applies.
    pub applies: bool,
    /// One of its patterns has this path.
    pub has_path: bool,
    /// The reason, in words.
    pub why: String,
}

impl Policy {
    pub(super) fn explain_interpretations(
        &self,
        request: &Request,
        client: &Client,
        is_user: bool,
    ) -> Vec<InterpretationExplanation> {
        let mut interpretations = Interpretations::new();
        // A request that cannot be read has its reason in the outcome.
        let _ = normalize::read(self.framework, &self.base_path, request, &mut interpretations);
        let hosts = self.hosts(request, client).unwrap_or_default();
        let pairs = interpretations
            .iter()
            .flat_map(|interpretation| hosts.iter().map(move |host| (interpretation, host)));
        let explain =
            |(interpretation, host): (&Interpretation, &&[u8])| InterpretationExplanation {
                method: interpretation.method.to_string(),
                path: String::from_utf8_lossy(&interpretation.path).into_owned(),
                host: self.has_host_rules.then(|| String::from_utf8_lossy(host).into_owned()),
                origin: origin(interpretation, request),
                rules: if self.limits(client) {
                    self.explain_rules(interpretation, host, is_user)
                } else {
                    Vec::new()
                },
            };
        pairs.map(explain).collect()
    }

    fn explain_rules(
        &self,
        interpretation: &Interpretation,
        host: &[u8],
        is_user: bool,
    ) -> Vec<RuleExplanation> {
        let mut routes = Routes::new();
        self.router.find_routes(&interpretation.path, &mut routes);
        let mut taken_by: Option<&str> = None;
        let mut explanations = Vec::new();
        for (index, rule) in self.own_rules().iter().enumerate() {
            let own = routes.iter().filter(|route| route.rule as usize == index);
            let judged = own
                .map(|route| &rule.patterns[route.pattern as usize])
                .map(|pattern| (pattern, mismatch(rule, pattern, interpretation, host, is_user)));
            // The pattern that fits, or else the one that came nearest.
            let best = judged.min_by_key(|(_, mismatch)| mismatch.map(std::cmp::Reverse));
            let applies = matches!((best, taken_by), (Some((_, None)), None));
            let why = match (best, taken_by) {
                _ if rule.mode == Mode::Off => "its mode is off".to_owned(),
                (None, _) => "no pattern has this path".to_owned(),
                (Some((pattern, Some(Mismatch::NotRest))), _) => {
                    format!("`{pattern}` takes only the REST API")
                }
                (Some((pattern, Some(Mismatch::Method))), _) => {
                    format!("`{pattern}` does not take {}", interpretation.method)
                }
                (Some((pattern, Some(Mismatch::Spelling))), _) if rule.is_exempt() => {
                    format!("an exemption needs the very spelling of `{pattern}`")
                }
                (Some((_, Some(Mismatch::Spelling))), _) => {
                    "this reading reaches only patterns that name the whole path".to_owned()
                }
                (Some((_, Some(Mismatch::When))), _) if rule.when == Some(When::Anonymous) => {
                    "it is for anonymous requests".to_owned()
                }
                (Some((_, Some(Mismatch::When))), _) => {
                    "it is for users, and this request is anonymous".to_owned()
                }
                (Some((_, Some(Mismatch::Host))), _) => format!("it is for {}", hosts(rule)),
                (Some((_, None)), Some(earlier)) => {
                    format!("it matches, but `{earlier}` came first")
                }
                (Some((pattern, None)), None) if rule.continues => {
                    format!("`{pattern}` matches, and later rules apply too")
                }
                (Some((pattern, None)), None) => format!("`{pattern}` matches"),
            };
            if applies && !rule.continues {
                taken_by = Some(&rule.name);
            }
            explanations.push(RuleExplanation {
                rule: rule.name.clone(),
                applies,
                has_path: best.is_some(),
                why,
            });
        }
        explanations
    }
}

fn hosts(rule: &Rule) -> String {
    rule.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn origin(interpretation: &Interpretation, request: &Request) -> String {
    if interpretation.entry > 0 {
        return format!("entry {} of the batch", interpretation.entry);
    }
    let path = match interpretation.spelling {
        Spelling::Exact if *interpretation.path == *request.uri.path().as_bytes() => {
            "the path as written"
        }
        Spelling::Exact => "the route that the origin sees",
        Spelling::Respelt => "the path as the origin may normalise it",
        Spelling::WithoutSuffix => "the path without its ending",
    };
    let is_overridden =
        !interpretation.method.as_str().eq_ignore_ascii_case(request.method.as_str());
    format!(
        "{path}{}",
        if is_overridden { ", with the method that the request asks for" } else { "" }
    )
}
