//! `tollgate check`.

use std::{path::PathBuf, process::ExitCode};

use clap::Args;
use serde_json::{Value, json};
use tollgate_core::{
    Policy, PolicyError,
    algorithms::Algorithm,
    rules::{Concurrency, Mode, Pattern, Rule},
    watch::{Measure, Watch, WatchMetric},
};

use super::{
    DEFAULT_POLICY, ProfileArgs,
    output::{print, print_json, table},
    test,
};
use crate::text::strings;

#[derive(Args)]
pub struct Check {
    /// The policy file
    #[arg(default_value = DEFAULT_POLICY, env = "TOLLGATE_POLICY")]
    policy: PathBuf,
    #[command(flatten)]
    profiles: ProfileArgs,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

struct Checked {
    policy: Policy,
    warnings: Vec<PolicyError>,
    scenarios: usize,
}

impl Check {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let loaded = self.load();
        let passed = loaded.as_ref().is_ok_and(|own| !self.strict || own.warnings.is_empty());
        if self.json {
            print_json(&json_report(&loaded))?;
        } else {
            let checked = loaded?;
            checked.warnings.iter().for_each(|warning| eprintln!("warning: {warning:#}\n"));
            print(&format!("{} is valid.\n\n{}", self.policy.display(), describe(&checked)))?;
        }
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn load(&self) -> Result<Checked, PolicyError> {
        let config = self.profiles.load_config_offline(&self.policy)?;
        let warnings = config.warnings().cloned().collect();
        // Scenarios name their own profiles, and another may lack the tiers that they expect.
        Ok(Checked {
            policy: config.policy,
            warnings,
            scenarios: test::scenarios(&self.policy, Vec::new())?.len(),
        })
    }
}

fn json_report(loaded: &Result<Checked, PolicyError>) -> Value {
    let checked = loaded.as_ref().ok();
    let policy = checked.map(|checked| &checked.policy);
    let rules = policy.map_or(&[][..], |policy| policy.own_rules());
    let watches = policy.map_or(&[][..], |policy| policy.watches().all());
    json!({
        "valid": loaded.is_ok(),
        "errors": loaded.as_ref().err().as_slice(),
        "warnings": checked.map_or(&[][..], |checked| &checked.warnings),
        "rules": rules.iter().map(rule_json).collect::<Value>(),
        "watches": watches.iter().map(watch_json).collect::<Value>(),
        "scenarios": checked.map_or(0, |checked| checked.scenarios),
    })
}

fn rule_json(rule: &Rule) -> Value {
    let limits = rule.tiers.iter().zip(&rule.limits).map(|(tier, limit)| {
        let burst = (limit.algorithm == Algorithm::TokenBucket).then_some(limit.capacity);
        json!({ "tier": tier, "rate": limit.rate(), "algorithm": limit.algorithm, "burst": burst })
    });
    json!({
        "name": rule.name,
        "match": strings(&rule.patterns),
        "hosts": strings(&rule.hosts),
        "when": rule.when,
        "key": strings(&rule.key),
        "cost": rule.cost,
        "continue": rule.continues,
        "limits": limits.collect::<Value>(),
        "mode": rule.mode,
        "concurrency": rule.concurrency.as_ref().map(Concurrency::most),
        "distinct": strings(rule.distinct.iter().flat_map(|distinct| &distinct.parts)),
        "refund_on": strings(rule.refund_on.to_string().split_terminator(", ")),
    })
}

fn watch_json(watch: &Watch) -> Value {
    json!({
        "name": watch.name,
        "match": strings(&watch.patterns),
        "thresholds": strings(watch.metrics.iter().map(threshold)),
        "suspend": watch.suspends,
    })
}

fn describe(Checked { policy, scenarios, .. }: &Checked) -> String {
    let rules = policy.own_rules().iter().flat_map(|rule| {
        let key = if rule.is_exempt() { String::new() } else { strings(&rule.key).join(" + ") };
        let when = rule.when.map(|when| format!(" ({})", when.as_str())).unwrap_or_default();
        let hosts = strings(&rule.hosts).join(", ");
        let suffix = if hosts.is_empty() { when } else { format!(" on {hosts}{when}") };
        rows([rule.name.clone(), limits(rule), key], &rule.patterns, suffix)
    });
    let watches = policy.watches().all().iter().flat_map(|watch| {
        let thresholds = strings(watch.metrics.iter().map(threshold)).join(", ");
        let action = if watch.suspends { "suspend" } else { "review" };
        rows([watch.name.clone(), thresholds, action.to_owned()], &watch.patterns, String::new())
    });
    let mut sections = vec![table(["RULE", "LIMIT", "KEY", "MATCH"], rules)];
    if !policy.watches().all().is_empty() {
        sections.push(table(["WATCH", "OPENS A CASE PAST", "THEN", "MATCH"], watches));
    }
    sections.push(match scenarios {
        0 => "No [[test]] scenario.".to_owned(),
        1 => "1 scenario: `tollgate test` runs it.".to_owned(),
        _ => format!("{scenarios} scenarios: `tollgate test` runs them."),
    });
    sections.join("\n\n")
}

/// One row for each pattern, of which only the first has the other cells.
fn rows(
    mut cells: [String; 3],
    patterns: &[Pattern],
    suffix: String,
) -> impl Iterator<Item = [String; 4]> {
    patterns.iter().map(move |pattern| {
        let [first, second, third] = std::mem::take(&mut cells);
        [first, second, third, format!("{pattern}{suffix}")]
    })
}

fn threshold(metric: &WatchMetric) -> String {
    match metric.measure {
        Measure::Requests { factor, .. } => format!("{factor} times the hourly peak"),
        _ => format!("{} {}", metric.measure.name(), metric.threshold),
    }
}

fn limits(rule: &Rule) -> String {
    let mut words = strings(rule.limits.iter().map(|limit| limit.rate()));
    words.extend(rule.is_exempt().then(|| "exempt".to_owned()));
    words.extend(rule.concurrency.iter().map(|own| format!("{} at once", own.most())));
    words.extend(rule.options());
    words.extend((rule.mode != Mode::Enforce).then(|| rule.mode.as_str().to_owned()));
    words.join(", ")
}
