use std::{io, path::Path};

use http::request::Parts;
use proptest::test_runner::{Config, RngSeed};
use tollgate_core::{
    BadRequest, Peer, Policy, PolicyError, Request, config::Environment, rules::RuleMatch,
};

pub const CLIENT: &str = "203.0.113.7";
pub const ANY_RULE: &str = "[[rule]]\nname = 'all'\nlimit = '5/min'\n";

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[derive(Default)]
pub struct World {
    pub variables: Vec<(&'static str, &'static str)>,
    pub files: Vec<(&'static str, &'static str)>,
    pub profiles: Vec<String>,
    pub offline: bool,
}

impl World {
    pub fn parse(&self, text: &str) -> Result<Policy, PolicyError> {
        Policy::parse("test.toml", text, self)
    }
}

impl Environment for World {
    fn variable(&self, name: &str) -> Option<String> {
        self.variables.iter().find(|(known, _)| *known == name).map(|(_, value)| (*value).into())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let file = self.files.iter().find(|(name, _)| Path::new(name) == path);
        file.map(|(_, text)| (*text).into()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn profiles(&self) -> &[String] {
        &self.profiles
    }

    fn is_offline(&self) -> bool {
        self.offline
    }
}

pub fn policy(text: &str) -> Policy {
    World::default().parse(text).unwrap_or_else(|why| panic!("{why:#}"))
}

pub fn error(text: &str) -> PolicyError {
    World::default().parse(text).err().unwrap_or_else(|| panic!("accepted:\n{text}"))
}

/// A `[[rule]]` of `5/min`.
pub fn rule(name: &str, pattern: &str, settings: &str) -> String {
    format!("[[rule]]\nname = '{name}'\nmatch = '{pattern}'\nlimit = '5/min'\n{settings}\n")
}

pub fn peer(address: &str) -> Peer {
    address.parse().map_or(Peer::Unix, Peer::Ip)
}

/// Reads `METHOD TARGET`, then one `Name: value` a line.
pub fn head(text: &str) -> Parts {
    let mut lines = text.lines();
    let (method, target) = lines.next().unwrap().split_once(' ').unwrap();
    let start = http::Request::builder().method(method).uri(target);
    let headers = lines.map(|line| line.split_once(':').unwrap());
    let request = headers.fold(start, |request, (name, value)| request.header(name, value.trim()));
    request.body(()).unwrap().into_parts().0
}

pub fn rule_match_from(
    policy: &Policy,
    from: &str,
    text: &str,
    body: &str,
) -> Result<RuleMatch, BadRequest> {
    let head = head(text);
    let request = Request { body: body.as_bytes(), ..Request::new(&head, peer(from)) };
    let client = policy.clients().identify(request.peer, request.headers);
    policy.match_rules(&request, client, policy.auth().user(&client, request.headers, |_, _| None))
}

pub fn rule_match(policy: &Policy, text: &str) -> Result<RuleMatch, BadRequest> {
    rule_match_from(policy, CLIENT, text, "")
}

/// The names of the rules charged, in the policy's order.
pub fn names(policy: &Policy, rule_match: &RuleMatch) -> String {
    let mut rules: Vec<_> = rule_match.checks.iter().map(|check| check.rule).collect();
    rules.sort_unstable();
    rules.iter().map(|rule| policy.rules()[*rule].name.as_str()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
pub fn assert_charges(policy: &Policy, cases: &[(&str, &str)]) {
    for (request, rules) in cases {
        assert_eq!(names(policy, &rule_match(policy, request).unwrap()), *rules, "{request}");
    }
}
