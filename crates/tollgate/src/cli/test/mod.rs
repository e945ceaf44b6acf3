//! `tollgate test`.

mod compare;
mod play;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::ensure;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use tollgate_core::{PolicyError, config::scenarios::Scenario};
use tollgate_limiter::PolicyFile;

use self::compare::Failure;
use super::{
    DEFAULT_POLICY, ProfileArgs,
    output::{print, print_json, printable},
};

#[derive(Args)]
pub struct Test {
    /// The policy file
    #[arg(default_value = DEFAULT_POLICY, env = "TOLLGATE_POLICY")]
    policy: PathBuf,
    /// Run only the scenarios whose name holds this text, in any letter case
    filter: Option<String>,
    #[command(flatten)]
    profiles: ProfileArgs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct ScenarioResult {
    name: String,
    line: usize,
    passed: bool,
    failures: Vec<Failure>,
}

pub(super) fn scenarios(path: &Path, profiles: Vec<String>) -> Result<Vec<Scenario>, PolicyError> {
    let file = PolicyFile::new(path).with_profiles(profiles).offline();
    Scenario::parse_all(&path.to_string_lossy(), &file.text()?, &file)
}

impl Test {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let played = self.play();
        let results = played.as_deref().unwrap_or_default();
        let failed = results.iter().filter(|result| !result.passed).count();
        let passed = results.len() - failed;
        if self.json {
            let error = played.as_ref().err().map(|why| match why.downcast_ref::<PolicyError>() {
                Some(error) => error.clone(),
                None => PolicyError::new(&self.policy.to_string_lossy(), &why.to_string()),
            });
            print_json(&json!({
                "file": self.policy.to_string_lossy(),
                "errors": error.as_slice(),
                "passed": passed,
                "failed": failed,
                "scenarios": results,
            }))?;
        } else {
            let lines: String = played?.iter().map(|result| self.describe(result)).collect();
            print(&format!("{lines}\n{passed} passed, {failed} failed."))?;
        }
        Ok(if passed > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }

    fn play(&self) -> anyhow::Result<Vec<ScenarioResult>> {
        self.profiles.load_offline(&self.policy)?;
        let mut chosen = scenarios(&self.policy, self.profiles.profile.clone())?;
        ensure!(!chosen.is_empty(), "{} has no [[test]] scenario", self.policy.display());
        if let Some(filter) = &self.filter {
            chosen.retain(|scenario| scenario.name.to_lowercase().contains(&filter.to_lowercase()));
            ensure!(!chosen.is_empty(), "no scenario has {filter:?} in its name");
        }
        let play = |Scenario { name, line, policy, steps, .. }| {
            let failures = play::failures(&*policy?, &steps);
            Ok(ScenarioResult { name, line, passed: failures.is_empty(), failures })
        };
        chosen.into_iter().map(play).collect()
    }

    fn describe(&self, ScenarioResult { name, passed, failures, .. }: &ScenarioResult) -> String {
        let head = format!("{:6}  {name}", if *passed { "ok" } else { "FAILED" });
        let details = failures.iter().map(|Failure { line, what, expected, actual }| {
            format!("  {}:{line}: {what}: expected {expected}, got {actual}", self.policy.display())
        });
        [head].into_iter().chain(details).map(|line| printable(&line) + "\n").collect()
    }
}
