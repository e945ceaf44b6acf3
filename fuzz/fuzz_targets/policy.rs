//! Whole policy files, with their profiles, variables and scenarios.
#![no_main]

// The program has no library to link to.
#[expect(dead_code, unused_imports)]
#[path = "../../crates/tollgate/src/config/mod.rs"]
mod config;

use std::{io, path::Path};

use config::{Config, FlagOverrides};
use tollgate_core::{
    OwnedRequest, Policy, PolicyError,
    config::{Environment, scenarios::Scenario},
};
use tollgate_fuzz::{NOW, assert_is_text, within};

struct World;

impl Environment for World {
    fn variable(&self, name: &str) -> Option<String> {
        (name == "SET").then(|| "0123456789abcdef".repeat(2))
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Ok(b"192.0.2.0/24\n".into())
    }

    fn is_offline(&self) -> bool {
        true
    }
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    let parse = |text: &str| Config::parse("fuzz.toml", text, &World, &FlagOverrides::default());
    let parsed = within((1 << 20) + 2048 * text.len(), || parse(text));
    if !text.contains('\r') {
        let from_windows = parse(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(summary(&parsed), summary(&from_windows));
    }
    match parsed {
        Ok(config) => {
            config.warnings().for_each(|warning| check(warning, text));
            config.policy.public_limits();
            explain(&config.policy, &OwnedRequest::new("POST", "/login").unwrap());
            scenarios(text);
        }
        Err(error) => check(&error, text),
    }
});

fn summary(parsed: &Result<Config, PolicyError>) -> Option<(usize, usize)> {
    parsed.as_ref().ok().map(|config| (config.policy.rules().len(), config.warnings().count()))
}

/// An error is one line of a log, and points into the file.
fn check(error: &PolicyError, text: &str) {
    assert!(!error.message.is_empty());
    assert_is_text(&error.to_string());
    format!("{error:#}").split('\n').for_each(assert_is_text);
    assert!(error.line.is_none_or(|line| (1..=text.split('\n').count()).contains(&line)));
}

/// This matches the request, counts it, and writes the policy's responses.
fn explain(policy: &Policy, request: &OwnedRequest) {
    let client = policy.clients().identify(request.peer, &request.headers);
    let matched = policy.match_rules(&request.request(), client, None);
    serde_json::to_string(&policy.explain(&request.request(), None, matched, NOW)).unwrap();
}

fn scenarios(text: &str) {
    let scenarios = match Scenario::parse_all("fuzz.toml", text, &World) {
        Ok(scenarios) => scenarios,
        Err(error) => return check(&error, text),
    };
    for Scenario { policy, steps, .. } in scenarios {
        let Ok(policy) = policy else { continue };
        for (_, step) in steps.iter().filter(|(_, step)| step.times() > 0) {
            step.origin_status();
            explain(&policy, &step.request(step.times()).expect("checked when it was read"));
        }
    }
}
