//! `M`, which is a minute here and a month in other limiters.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::{algorithms::Rate, config::SettingError, time::Period};

/// The keys whose period could be meant in months. A size such as `256M` is no period.
const LONG_PERIODS: [&str; 2] = ["duration", "forget_after"];

pub(in crate::config) fn ambiguous_units(table: &DeTable) -> Vec<SettingError> {
    table.iter().flat_map(|(key, value)| in_value(key.get_ref(), value)).collect()
}

fn in_value(key: &str, value: &Spanned<DeValue>) -> Vec<SettingError> {
    match value.get_ref() {
        DeValue::Table(table) => ambiguous_units(table),
        DeValue::Array(items) => items.iter().flat_map(|item| in_value(key, item)).collect(),
        DeValue::String(text) => {
            Vec::from_iter(warning(key, text.trim()).map(|text| SettingError::at(value, text)))
        }
        _ => Vec::new(),
    }
}

fn warning(key: &str, text: &str) -> Option<String> {
    let start = text.strip_suffix('M')?;
    let (minutes, months) = match text.parse::<Rate>() {
        Ok(rate) => (rate.to_string(), format!("{}/", rate.amount)),
        Err(_) if LONG_PERIODS.contains(&key) => {
            (text.parse::<Period>().ok()?.to_string(), String::new())
        }
        Err(_) => return None,
    };
    // After hours, as in `1H30M`, it can only be minutes.
    let count = start.rsplit(['/', 'r', 'R']).next()?.trim();
    let days = if count.is_empty() { 30 } else { count.parse::<u64>().ok()? * 30 };
    Some(format!(
        "the `M` in `{text}` is read as minutes, not months\nwrite \"{minutes}\", or \"{months}{days}d\" for months of 30 days"
    ))
}
