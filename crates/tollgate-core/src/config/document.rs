//! A policy file with its profiles and variables applied, from which settings are read.

use serde::de::DeserializeOwned;
use toml::{
    Spanned,
    de::{DeTable, DeValue, Deserializer},
};

use super::{
    Environment, PolicyError, SettingError,
    profiles::{self, Profiles},
    variables,
};

/// The largest policy file, in bytes.
pub const MAX_POLICY_SIZE: usize = 4 * 1024 * 1024;

/// A parsed policy file, from which the policy and a server's own settings are each read.
pub struct Document<'a> {
    name: &'a str,
    text: &'a str,
    environment: &'a dyn Environment,
    /// As it is written, without its profiles and scenarios.
    file: DeTable<'a>,
    profiles: Profiles<'a>,
    /// Under the chosen profiles, with its variables expanded.
    pub(super) selected: DeTable<'a>,
    /// The keys that `selected` has lost to unset variables.
    unset_keys: Vec<String>,
}

impl<'a> Document<'a> {
    /// Parses the text of a file whose `name` goes into error messages.
    pub fn parse(
        name: &'a str,
        text: &'a str,
        environment: &'a dyn Environment,
    ) -> Result<Self, PolicyError> {
        let text = text.trim_start_matches('\u{feff}');
        let parse = || {
            let mut file = parse_table(text)?;
            file.remove("test");
            if let Some(rule) = file.get("rule").filter(|rule| rule.get_ref().is_table()) {
                let text = "`rule` is a list of tables\nwrite [[rule]], in double brackets";
                return Err(SettingError::at(rule, text));
            }
            let profiles = profiles::take(&mut file)?;
            let mut selected = profiles::select(&file, &profiles, environment.profiles())?;
            let unset_keys =
                variables::expand(&mut selected, environment, environment.is_offline())?;
            Ok(Self { name, text, environment, file, profiles, selected, unset_keys })
        };
        parse().map_err(|error| error.locate(name, text))
    }

    /// The world that it was parsed in.
    pub fn environment(&self) -> &'a dyn Environment {
        self.environment
    }

    /// Reads the settings that `T` has fields for.
    pub fn read<T: DeserializeOwned>(&self) -> Result<T, PolicyError> {
        let deserialize = |table| {
            T::deserialize(Deserializer::from(Spanned::new(0..0, table)))
                .map_err(|error| self.locate(error.into()))
        };
        let settings = deserialize(self.selected.clone())?;
        // A misspelt key in a profile should not wait for the day that the profile is used.
        for (_, profile) in &self.profiles {
            let mut table = self.file.clone();
            profiles::overlay(&mut table, profile.clone());
            match variables::expand(&mut table, self.environment, true) {
                Ok(_) => drop(deserialize(table)?),
                Err(error) if error.is_unset_variable => {}
                Err(error) => return Err(self.locate(error)),
            }
        }
        Ok(settings)
    }

    /// Where the value at a path such as `auth.vouch` or `rule.0.name` is written, if anywhere.
    pub fn find(&self, path: &str) -> Spanned<()> {
        let mut keys = path.split('.');
        let first = keys.next().and_then(|key| self.selected.get(key));
        let value = keys.fold(first, |value, key| match value?.get_ref() {
            DeValue::Array(items) => items.get(key.parse::<usize>().ok()?),
            other => other.get(key),
        });
        Spanned::new(value.map_or(0..0, Spanned::span), ())
    }

    /// Whether an offline command left out a key such as `store.url`, because its variable is unset.
    pub fn lacks_variable(&self, key: &str) -> bool {
        self.unset_keys.iter().any(|unset| unset == key)
    }

    /// Gives an error its file, line and column.
    pub fn locate(&self, error: SettingError) -> PolicyError {
        error.locate(self.name, self.text)
    }
}

/// The text is left out, since it may hold secrets.
impl std::fmt::Debug for Document<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Document").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn parse_table(text: &str) -> Result<DeTable<'_>, SettingError> {
    if text.len() > MAX_POLICY_SIZE {
        return Err(SettingError::nowhere("the policy is larger than 4 MiB"));
    }
    Ok(DeTable::parse(text).map_err(|error| SettingError::syntax(error, text))?.into_inner())
}
