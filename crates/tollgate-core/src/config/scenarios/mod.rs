//! `[[test]]` scenarios. They are read apart from the policy, so that none can stop a server.

mod step;

use std::{
    collections::{HashMap, HashSet},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::Deserialize;
use toml::{
    Spanned,
    de::{DeTable, DeValue, ValueDeserializer},
};

pub use super::settings::scenario::{Expect, Step};
use super::{
    Environment, Policy, PolicyError, SettingError, document::parse_table,
    settings::scenario::Test, variables,
};
use crate::time::{LONGEST, Millis, Period};

const MOST_SCENARIOS: usize = 1000;
const MOST_PROFILE_LISTS: usize = 32;
const MOST_REQUESTS: u64 = 1_000_000;
const MOST_BYTES: u64 = 256 << 20;

/// One `[[test]]` table.
#[derive(Debug)]
#[non_exhaustive]
pub struct Scenario {
    /// What it shows.
    pub name: String,
    /// The line of its name.
    pub line: usize,
    /// The policy under the scenario's profiles, or the unset variable that keeps it from running.
    pub policy: Result<Arc<Policy>, PolicyError>,
    /// Each with the line of its `expect`, or else its own.
    pub steps: Vec<(usize, Step)>,
}

impl Scenario {
    /// Reads the scenarios of a policy file, whose profiles go over those of `environment`.
    pub fn parse_all(
        name: &str,
        text: &str,
        environment: &dyn Environment,
    ) -> Result<Vec<Self>, PolicyError> {
        let text = text.trim_start_matches('\u{feff}');
        let mut reader = Reader {
            file: name,
            text,
            environment,
            line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
            policies: HashMap::new(),
            names: HashSet::new(),
            requests: 0,
            bytes: 0,
        };
        let tables = parse_table(text).and_then(tables).map_err(|why| why.locate(name, text))?;
        tables.into_iter().map(|table| reader.scenario(table)).collect()
    }
}

fn tables(mut file: DeTable) -> Result<Vec<Spanned<DeValue>>, SettingError> {
    let Some(tests) = file.remove("test") else { return Ok(Vec::new()) };
    let DeValue::Array(tables) = tests.get_ref() else {
        let text = "`test` is a list of tables\nwrite [[test]], in double brackets";
        return Err(SettingError::at(&tests, text));
    };
    match tables.get(MOST_SCENARIOS) {
        Some(extra) => Err(SettingError::at(extra, "a file can have at most 1,000 scenarios")),
        None => Ok(tables.to_vec()),
    }
}

struct Reader<'a> {
    file: &'a str,
    text: &'a str,
    environment: &'a dyn Environment,
    line_ends: Vec<usize>,
    /// By the profiles that a scenario adds.
    policies: HashMap<Vec<String>, Arc<Policy>>,
    names: HashSet<String>,
    requests: u64,
    bytes: u64,
}

impl Reader<'_> {
    fn scenario(&mut self, mut table: Spanned<DeValue>) -> Result<Scenario, PolicyError> {
        let (file, text) = (self.file, self.text);
        let locate = |error: SettingError| error.locate(file, text);
        let unset = match variables::expand_value(&mut table, self.environment, false) {
            Err(error) if !error.is_unset_variable => return Err(locate(error)),
            result => result.err(),
        };
        let test = Test::deserialize(ValueDeserializer::from(table));
        let test = test.map_err(|why| locate(why.into()))?;
        self.check(&test).map_err(locate)?;
        let policy = match unset {
            Some(error) => Err(locate(error)),
            None => {
                let policy = self.policy(&test)?;
                let check = |step: &Spanned<Step>| step::check_values(step.get_ref(), &policy);
                test.steps.iter().try_for_each(check).map_err(locate)?;
                Ok(policy)
            }
        };
        let line = |offset| self.line_ends.partition_point(|end| *end < offset) + 1;
        let steps = test.steps.into_iter().map(|step| {
            let location = step.get_ref().expect.as_ref().map_or(step.span(), Spanned::span);
            (line(location.start), step.into_inner())
        });
        let (line, name) = (line(test.name.span().start), test.name.into_inner());
        Ok(Scenario { name, line, policy, steps: steps.collect() })
    }

    fn check(&mut self, Test { name, steps, .. }: &Test) -> Result<(), SettingError> {
        if name.get_ref().trim().is_empty() || !self.names.insert(name.get_ref().clone()) {
            return Err(SettingError::at(name, "each scenario needs a name of its own"));
        }
        let mut time: Millis = 0;
        for written in steps {
            step::check_form(written)?;
            let step = written.get_ref();
            self.requests += u64::from(step.times());
            self.bytes += step.bytes();
            if self.requests > MOST_REQUESTS || self.bytes > MOST_BYTES {
                let text = "a file's scenarios can send at most 1,000,000 requests and 256 MiB\ntest a smaller limit, under a profile";
                return Err(SettingError::at(written, text));
            }
            let [wait, every] = [step.wait, step.every].map(|own| own.map_or(0, |Period(ms)| ms));
            time += wait + every * u64::from(step.times().saturating_sub(1));
            if time > LONGEST {
                return Err(SettingError::at(written, "a scenario can last at most ten years"));
            }
        }
        if steps.iter().all(|step| step.get_ref().expect.is_none()) {
            let text = "this scenario expects nothing\ngive a step expect = { status = 200 }";
            return Err(SettingError::at(name, text));
        }
        Ok(())
    }

    fn policy(&mut self, test: &Test) -> Result<Arc<Policy>, PolicyError> {
        let own = test.profile.as_ref().map_or(Vec::new(), |names| names.get_ref().0.clone());
        if let Some(known) = self.policies.get(&own) {
            return Ok(known.clone());
        }
        let location = test.profile.as_ref().map_or(test.name.span(), Spanned::span);
        let here =
            |text| SettingError::at(&Spanned::new(location, ()), text).locate(self.file, self.text);
        if self.policies.len() == MOST_PROFILE_LISTS {
            return Err(here("scenarios can use at most 32 different lists of profiles".into()));
        }
        let profiles = [self.environment.profiles(), &own].concat();
        let environment = Profiled { base: self.environment, profiles };
        match Policy::parse(self.file, self.text, &environment) {
            Ok(policy) => Ok(self.policies.entry(own).or_insert(policy.into()).clone()),
            // Such as an unknown profile.
            Err(why) if why.line.is_none() && !own.is_empty() => {
                Err(here([why.message].into_iter().chain(why.help).collect::<Vec<_>>().join("\n")))
            }
            Err(why) => Err(why),
        }
    }
}

struct Profiled<'a> {
    base: &'a dyn Environment,
    profiles: Vec<String>,
}

impl Environment for Profiled<'_> {
    fn variable(&self, name: &str) -> Option<String> {
        self.base.variable(name)
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.base.read(path)
    }

    fn resolve(&self, path: &Path) -> PathBuf {
        self.base.resolve(path)
    }

    fn profiles(&self) -> &[String] {
        &self.profiles
    }

    fn is_offline(&self) -> bool {
        self.base.is_offline()
    }

    fn adjust(&self, settings: &mut super::settings::Settings) {
        self.base.adjust(settings);
    }
}
