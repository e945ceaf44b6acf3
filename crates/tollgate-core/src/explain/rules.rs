//! Why each rule did or did not apply to each reading.

use serde::Serialize;

use crate::{
    Policy, Request,
    identity::Client,
    normalize::{
        Interpretation, Interpretations, Spelling, {self},
    },
    routing::Routes,
    rules::{Misfit, Mode, Rule, When, misfit},
};

#[derive(Debug, Serialize)]
pub struct ReadingFates {
    pub method: String,
    pub path: String,
    /// Only where a rule has a `host`.
    pub host: Option<String>,
    /// How the origin could come to read the request so.
    pub origin: String,
    pub rules: Vec<Fate>,
}

#[derive(Debug, Serialize)]
pub struct Fate {
    pub rule: String,
    pub applies: bool,
    /// One of its patterns has this path.
    pub has_path: bool,
    pub why: String,
}

impl Policy {
    pub(super) fn fates(
        &self,
        request: &Request,
        client: &Client,
        is_user: bool,
    ) -> Vec<ReadingFates> {
        let mut readings = Interpretations::new();
        // A request that cannot be read has its reason in the outcome.
        let _ = normalize::read(self.framework, &self.base_path, request, &mut readings);
        let hosts = self.hosts(request, client).unwrap_or_default();
        let pairs =
            readings.iter().flat_map(|reading| hosts.iter().map(move |host| (reading, host)));
        let fates = |(reading, host): (&Interpretation, &&[u8])| ReadingFates {
            method: reading.method.to_string(),
            path: String::from_utf8_lossy(&reading.path).into_owned(),
            host: self.has_host_rules.then(|| String::from_utf8_lossy(host).into_owned()),
            origin: origin(reading, request),
            rules: if self.limits(client) {
                self.fates_of(reading, host, is_user)
            } else {
                Vec::new()
            },
        };
        pairs.map(fates).collect()
    }

    fn fates_of(&self, reading: &Interpretation, host: &[u8], is_user: bool) -> Vec<Fate> {
        let mut routes = Routes::new();
        self.router.find_routes(&reading.path, &mut routes);
        let mut taken_by: Option<&str> = None;
        let mut fates = Vec::new();
        for (index, rule) in self.own_rules().iter().enumerate() {
            let own = routes.iter().filter(|route| route.rule as usize == index);
            let judged = own
                .map(|route| &rule.patterns[route.pattern as usize])
                .map(|pattern| (pattern, misfit(rule, pattern, reading, host, is_user)));
            // The pattern that fits, or else the one that came nearest.
            let best = judged.min_by_key(|(_, misfit)| misfit.map(std::cmp::Reverse));
            let applies = matches!((best, taken_by), (Some((_, None)), None));
            let why = match (best, taken_by) {
                _ if rule.mode == Mode::Off => "its mode is off".to_owned(),
                (None, _) => "no pattern has this path".to_owned(),
                (Some((pattern, Some(Misfit::NotRest))), _) => {
                    format!("`{pattern}` takes only the REST API")
                }
                (Some((pattern, Some(Misfit::Method))), _) => {
                    format!("`{pattern}` does not take {}", reading.method)
                }
                (Some((pattern, Some(Misfit::Spelling))), _) if rule.is_exempt() => {
                    format!("an exemption needs the very spelling of `{pattern}`")
                }
                (Some((_, Some(Misfit::Spelling))), _) => {
                    "this reading reaches only patterns that name the whole path".to_owned()
                }
                (Some((_, Some(Misfit::When))), _) if rule.when == Some(When::Anonymous) => {
                    "it is for anonymous requests".to_owned()
                }
                (Some((_, Some(Misfit::When))), _) => {
                    "it is for users, and this request is anonymous".to_owned()
                }
                (Some((_, Some(Misfit::Host))), _) => format!("it is for {}", hosts(rule)),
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
            fates.push(Fate { rule: rule.name.clone(), applies, has_path: best.is_some(), why });
        }
        fates
    }
}

fn hosts(rule: &Rule) -> String {
    rule.hosts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
}

fn origin(reading: &Interpretation, request: &Request) -> String {
    if reading.entry > 0 {
        return format!("entry {} of the batch", reading.entry);
    }
    let path = match reading.spelling {
        Spelling::Exact if *reading.path == *request.uri.path().as_bytes() => "the path as written",
        Spelling::Exact => "the route that the origin sees",
        Spelling::Respelt => "the path as the origin may normalise it",
        Spelling::WithoutSuffix => "the path without its ending",
    };
    let is_overridden = !reading.method.as_str().eq_ignore_ascii_case(request.method.as_str());
    format!(
        "{path}{}",
        if is_overridden { ", with the method that the request asks for" } else { "" }
    )
}
