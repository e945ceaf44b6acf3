//! `[profile.NAME]` tables, which overlay the file.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::SettingError;
use crate::text::suggest;

pub(super) type Profiles<'a> = Vec<(String, DeTable<'a>)>;

/// Takes the profiles out of the file.
pub(super) fn take<'a>(file: &mut DeTable<'a>) -> Result<Profiles<'a>, SettingError> {
    let table = |value: &Spanned<DeValue<'a>>| {
        let error = || {
            SettingError::at(
                value,
                "a profile is a table\nwrite [profile.NAME], then what it changes",
            )
        };
        value.get_ref().as_table().cloned().ok_or_else(error)
    };
    let Some(profiles) = file.remove("profile") else { return Ok(Vec::new()) };
    table(&profiles)?
        .iter()
        .map(|(name, profile)| match profile.get_ref().get("test") {
            Some(test) => Err(SettingError::at(
                test,
                "a profile holds no scenario\nwrite [[test]], and give it profile = \"NAME\"",
            )),
            None => Ok((name.get_ref().to_string(), table(profile)?)),
        })
        .collect()
}

pub(super) fn select<'a>(
    file: &DeTable<'a>,
    profiles: &Profiles<'a>,
    names: &[String],
) -> Result<DeTable<'a>, SettingError> {
    let mut selected = file.clone();
    for name in names.iter().map(|name| name.trim()).filter(|name| !name.is_empty()) {
        let Some((_, profile)) = profiles.iter().find(|(known, _)| known == name) else {
            let known: Vec<&str> = profiles.iter().map(|(known, _)| known.as_str()).collect();
            return Err(SettingError::nowhere(format!(
                "there is no [profile.{name}]\n{}",
                suggest(name, &known)
            )));
        };
        overlay(&mut selected, profile.clone());
    }
    Ok(selected)
}

/// Tables merge, rules merge by name, and anything else is replaced, a rule's `limit` included.
pub(super) fn overlay<'a>(base: &mut DeTable<'a>, profile: DeTable<'a>) {
    for (key, value) in profile {
        let name = key.get_ref().as_ref();
        match (base.get_mut(name).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(known)), DeValue::Table(changes)) if name != "limit" => {
                overlay(known, changes.clone());
            }
            (Some(DeValue::Array(rules)), DeValue::Array(changes))
                if matches!(name, "rule" | "watch") =>
            {
                for change in changes {
                    let known = rules.iter_mut().find(|rule| rule_name(rule) == rule_name(change));
                    match (known.map(Spanned::get_mut), change.get_ref()) {
                        (Some(DeValue::Table(known)), DeValue::Table(change)) => {
                            overlay(known, change.clone())
                        }
                        _ => rules.push(change.clone()),
                    }
                }
            }
            _ => drop(base.insert(key, value)),
        }
    }
}

fn rule_name<'a>(rule: &'a Spanned<DeValue>) -> Option<&'a str> {
    rule.get_ref().get("name")?.get_ref().as_str()
}
