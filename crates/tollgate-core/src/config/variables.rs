//! `${NAME}` and `${NAME:-default}` in strings. A value stays inside its string, whatever it holds.

use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{Environment, SettingError, settings::values::UNSET};

/// Settings that only a server uses, and that an offline command can leave at their defaults.
const SERVER_TABLES: [&str; 4] = ["proxy", "decision", "admin", "store"];

/// Returns the keys that it removes because their variables are unset.
pub(super) fn expand(
    file: &mut DeTable,
    environment: &dyn Environment,
    offline: bool,
) -> Result<Vec<String>, SettingError> {
    let mut removed = Vec::new();
    for (name, value) in file.iter_mut() {
        let name = name.get_ref().as_ref();
        match value.get_mut() {
            DeValue::Table(table) if offline && SERVER_TABLES.contains(&name) => {
                let mut unset = Vec::new();
                for (key, value) in table.iter_mut() {
                    match expand_value(value, environment, false) {
                        Err(error) if error.is_unset_variable => unset.push(key.clone()),
                        result => result?,
                    }
                }
                unset.iter().for_each(|key| drop(table.remove(key)));
                removed.extend(unset.iter().map(|key| format!("{name}.{}", key.get_ref())));
            }
            DeValue::Table(table) if offline && name == "ban" => {
                for (key, value) in table.iter_mut() {
                    expand_value(
                        value,
                        environment,
                        matches!(key.get_ref().as_ref(), "cloudflare" | "log"),
                    )?;
                }
            }
            DeValue::Array(watches) if offline && name == "watch" => {
                for watch in watches.iter_mut() {
                    let DeValue::Table(table) = watch.get_mut() else { continue };
                    for (key, value) in table.iter_mut() {
                        expand_value(value, environment, key.get_ref().starts_with("webhook"))?;
                    }
                }
            }
            _ => expand_value(value, environment, offline && matches!(name, "auth" | "mail"))?,
        }
    }
    Ok(removed)
}

pub(super) fn expand_value(
    value: &mut Spanned<DeValue>,
    environment: &dyn Environment,
    may_be_unset: bool,
) -> Result<(), SettingError> {
    let location = Spanned::new(value.span(), ());
    let nested = |value| expand_value(value, environment, may_be_unset);
    match value.get_mut() {
        DeValue::Table(table) => table.iter_mut().map(|(_, value)| value).try_for_each(nested),
        DeValue::Array(array) => array.iter_mut().try_for_each(nested),
        DeValue::String(text) if text.contains("${") => {
            *text = match expand_text(text, environment, &location) {
                Err(error) if error.is_unset_variable && may_be_unset => {
                    format!("{UNSET}{text}").into()
                }
                result => result?.into(),
            };
            Ok(())
        }
        _ => Ok(()),
    }
}

fn expand_text(
    mut rest: &str,
    environment: &dyn Environment,
    location: &Spanned<()>,
) -> Result<String, SettingError> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let malformed = || {
            SettingError::at(
                location,
                "`${` does not start a variable\nwrite ${NAME}, or $${ for the two characters",
            )
        };
        let (reference, after) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            return Err(malformed());
        }
        let value = environment.variable(name).filter(|value| !value.is_empty());
        expanded.push_str(value.as_deref().or(default).ok_or_else(|| {
            let mut error = SettingError::at(location, format!("the variable {name} is not set, or is empty\nset it in the environment: export {name}=…"));
            error.is_unset_variable = true;
            error
        })?);
        rest = after;
    }
    Ok(expanded + rest)
}
