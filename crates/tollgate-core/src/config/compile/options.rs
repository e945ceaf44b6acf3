//! Checking a rule's `refund_on`, `concurrency` and `distinct`.

use toml::Spanned;

use crate::{
    algorithms::{Algorithm, Limit, Rate},
    config::{List, SettingError, settings},
    rules::{Concurrency, Distinct, KeyPart, Pattern, Statuses},
    time::SECOND,
};

pub(super) fn refund_on(rule: &settings::Rule) -> Result<Statuses, SettingError> {
    if rule.limit.is_none() && !rule.refund_on.is_empty() {
        return Err(SettingError::at(&rule.name, "`refund_on` needs a `limit` to give back to"));
    }
    Ok(rule.refund_on.clone())
}

pub(super) fn concurrency(rule: &settings::Rule) -> Result<Option<Concurrency>, SettingError> {
    let Some(written) = &rule.concurrency else { return Ok(None) };
    if rule.exempt {
        return Err(SettingError::at(written, "an exempt rule has no `concurrency`"));
    }
    if let (None, Some(idle)) = (&rule.limit, rule.cost.as_ref().or(rule.burst.as_ref())) {
        let text =
            "`cost` and `burst` need a `limit`\nunder `concurrency`, a request takes one place";
        return Err(SettingError::at(idle, text));
    }
    let (name, amount) = (rule.name.get_ref(), written.get_ref().get());
    if amount > Rate::MAX_AMOUNT {
        return Err(SettingError::at(written, "`concurrency` can be at most 1_000_000_000"));
    }
    Ok(Some(Concurrency {
        limit: [Limit::new(Algorithm::Fixed, Rate { amount, window: SECOND })].into(),
        tier: if rule.limit.is_some() { format!("{name}_concurrency") } else { name.clone() },
        // A slow origin takes the permits of clients that have done nothing wrong.
        strikes: rule.strikes.unwrap_or(false),
    }))
}

pub(super) fn distinct(
    rule: &settings::Rule,
    key: &[KeyPart],
    patterns: &[Pattern],
    rank: usize,
) -> Result<Option<Distinct>, SettingError> {
    let Some(written) = &rule.distinct else { return Ok(None) };
    if rule.limit.is_none() {
        let text = "`distinct` needs a `limit`\nadd how many different values: limit = \"200/d\"";
        return Err(SettingError::at(written, text));
    }
    let parts = parts(written, patterns)?;
    if parts.iter().all(|part| *part == KeyPart::Global || key.contains(part)) {
        let text = "`distinct` would have one value for each key, and limit nothing\n\
                    name a part that is not in `key`, such as \"path.id\"";
        return Err(SettingError::at(written, text));
    }
    Ok(Some(Distinct { parts, rank }))
}

pub(super) fn parts(
    written: &Spanned<List<KeyPart>>,
    patterns: &[Pattern],
) -> Result<Vec<KeyPart>, SettingError> {
    let parts = &written.get_ref().0;
    for part in parts {
        if let KeyPart::Path(name) = part
            && patterns.iter().all(|pattern| pattern.capture(name).is_none())
        {
            return Err(SettingError::at(
                written,
                format!("`{part}` needs a {{{name}}} segment in the rule's `match`"),
            ));
        }
    }
    Ok(parts.clone())
}
