//! Checking the `[[rule]]` tables.

use std::collections::HashSet;

use toml::Spanned;

use super::options;
use crate::{
    InvalidValue,
    algorithms::{Algorithm, Limit, Rate},
    config::{List, SettingError, settings, settings::Settings},
    normalize::Framework,
    routing::{Pattern, Segment},
    rules::{KeyPart, MAX_TIERS, Rule},
    time::{DAY, HOUR, MINUTE, Period, SECOND},
};

const PREFLIGHT: &str = "cors_preflight";
const UNKNOWN_CREDENTIAL: &str = "unknown_credential";

/// Each built-in rule, and the key that sets its limit.
const BUILT_IN: [(&str, &str); 2] =
    [(PREFLIGHT, "api.preflight_limit"), (UNKNOWN_CREDENTIAL, "auth.vouch.allowance")];

/// The segments of `api.base_path`.
pub(super) fn base_path(text: &Spanned<String>) -> Result<Vec<String>, SettingError> {
    if text.get_ref().contains(|c: char| "*{}?#:%".contains(c) || c.is_whitespace()) {
        return Err(SettingError::at(text, "`base_path` is a plain path, such as /v1/api"));
    }
    Ok(text.get_ref().split('/').filter(|segment| !segment.is_empty()).map(str::to_owned).collect())
}

pub(super) fn compile(settings: &Settings, base: &[String]) -> Result<Vec<Rule>, SettingError> {
    if settings.rule.is_empty() {
        return Err(SettingError::nowhere(
            "the policy has no rule\nadd [[rule]] with name = \"all\" and limit = \"120/min\"",
        ));
    }
    let mut names = HashSet::new();
    let (mut rules, mut with_distinct) = (Vec::new(), 0);
    for written in &settings.rule {
        let name = written.name.get_ref();
        check_name(name).map_err(|text| SettingError::at(&written.name, text))?;
        if let Some((_, key)) = BUILT_IN.iter().find(|(own, _)| own == name) {
            let text = format!("`{name}` is the name of a built-in allowance\nset it with `{key}`");
            return Err(SettingError::at(&written.name, text));
        }
        if !names.insert(name) {
            let text = format!(
                "there is already a rule named `{name}`\ncounters are kept by rule name, so each needs its own"
            );
            return Err(SettingError::at(&written.name, text));
        }
        let patterns = patterns(&written.patterns, settings.api.framework, base)?;
        let (tiers, limits) = limits(written)?.into_iter().unzip();
        let key = key(written, &patterns)?;
        let distinct = options::distinct(written, &key, &patterns, with_distinct)?;
        with_distinct += usize::from(distinct.is_some());
        rules.push(Rule {
            // A counter that strangers can fill says nothing about the one who finds it full.
            strikes: written.strikes.unwrap_or_else(|| {
                key.iter().any(|part| {
                    !matches!(part, KeyPart::Global | KeyPart::Path(_) | KeyPart::Body(_))
                })
            }),
            strikes_users: written.strikes == Some(true),
            name: name.clone(),
            key,
            patterns,
            hosts: written.host.0.clone(),
            when: written.when.as_ref().map(|when| *when.get_ref()),
            limits,
            tiers,
            cost: written.cost.as_ref().map_or(1, |cost| cost.get_ref().get()),
            continues: written.continues,
            mode: written.mode.max(settings.mode),
            refund_on: options::refund_on(written)?,
            concurrency: options::concurrency(written)?,
            distinct,
            on_failure: written.on_failure.unwrap_or(settings.store.on_failure),
        });
    }
    Ok(rules)
}

/// The allowance for preflights, then under `[auth.vouch]` the one for unknown credentials.
pub(super) fn built_in(settings: &Settings) -> Vec<Rule> {
    let mut rules = vec![allowance(PREFLIGHT, settings.api.preflight_limit, settings)];
    let vouch = settings.auth.vouch.as_ref();
    rules.extend(
        vouch.map(|vouch| allowance(UNKNOWN_CREDENTIAL, vouch.get_ref().allowance, settings)),
    );
    rules
}

fn allowance(name: &str, rate: Rate, settings: &Settings) -> Rule {
    Rule {
        name: name.to_owned(),
        patterns: Vec::new(),
        hosts: Vec::new(),
        when: None,
        key: vec![KeyPart::Ip],
        limits: vec![Limit::new(Algorithm::Fixed, rate)],
        tiers: vec![name.to_owned()],
        cost: 1,
        continues: false,
        mode: settings.mode,
        strikes: name == PREFLIGHT,
        strikes_users: false,
        refund_on: Default::default(),
        concurrency: None,
        distinct: None,
        on_failure: settings.store.on_failure,
    }
}

/// Names go into headers, JSON, metric labels and Redis keys unescaped.
pub(super) fn check_name(name: &str) -> Result<(), InvalidValue> {
    if (1..=64).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    {
        return Ok(());
    }
    Err(InvalidValue::new(format!("{name:?} cannot be a name"))
        .with_help("use up to 64 ASCII letters, digits, `_`, `-` and `.`"))
}

pub(super) fn patterns(
    written: &Option<Spanned<List<Pattern>>>,
    framework: Framework,
    base: &[String],
) -> Result<Vec<Pattern>, SettingError> {
    let Some(written) = written else { return Ok(vec![Pattern::ANY]) };
    let mut patterns = written.get_ref().0.clone();
    if patterns.is_empty() {
        return Err(SettingError::at(
            written,
            "`match` is an empty list\nleave it out to match every request",
        ));
    }
    for pattern in patterns.iter_mut().filter(|pattern| pattern.has_path) {
        let repeats_base = !base.is_empty() && pattern.strip_prefix(base);
        if framework == Framework::WordPress {
            // Interpretations come without the site's folder or the REST prefix.
            pattern.is_rest_only = pattern.strip_prefix(&["wp-json"])
                && !matches!(pattern.segments.first(), Some(Segment::Literal(_)));
        } else if repeats_base {
            let text = format!(
                "the pattern repeats `api.base_path`\npatterns lie under it: write \"{pattern}\""
            );
            return Err(SettingError::at(written, text));
        } else {
            pattern.add_prefix(base);
        }
    }
    Ok(patterns)
}

fn key(rule: &settings::Rule, patterns: &[Pattern]) -> Result<Vec<KeyPart>, SettingError> {
    let Some(written) = &rule.key else { return Ok(vec![KeyPart::Ip]) };
    if written.get_ref().0.is_empty() {
        return Err(SettingError::at(
            written,
            "`key` is an empty list\nwrite \"global\" for one counter shared by everyone",
        ));
    }
    options::parts(written, patterns)
}

fn limits(rule: &settings::Rule) -> Result<Vec<(String, Limit)>, SettingError> {
    let name = rule.name.get_ref();
    let written = match (&rule.limit, rule.exempt) {
        (Some(limit), false) => limit,
        (Some(limit), true) => {
            return Err(SettingError::at(limit, "an exempt rule has no `limit`"));
        }
        (None, true) if rule.continues => {
            return Err(SettingError::at(&rule.name, "an exempt rule cannot `continue`"));
        }
        (None, true) => return Ok(Vec::new()),
        (None, false) if rule.concurrency.is_some() => return Ok(Vec::new()),
        (None, false) => {
            let text =
                format!("rule `{name}` has no limit\nadd limit = \"60/min\", or exempt = true");
            return Err(SettingError::at(&rule.name, text));
        }
    };
    let rates = &written.get_ref().0;
    if !(1..=MAX_TIERS).contains(&rates.len()) {
        return Err(SettingError::at(
            written,
            format!("a rule has between 1 and {MAX_TIERS} limits"),
        ));
    }
    let mut limits: Vec<(String, Limit)> = Vec::new();
    for (tier, rate) in rates {
        let tier = match tier {
            Some(tier) => check_name(tier)
                .map(|()| tier.clone())
                .map_err(|text| SettingError::at(written, text))?,
            None if rates.len() == 1 => name.clone(),
            None => format!("{name}_{}", window_name(*rate)),
        };
        if limits.iter().any(|(_, known)| known.window == rate.window) {
            let text = format!(
                "two limits have the same window, {}\nkeep the smaller",
                Period(rate.window)
            );
            return Err(SettingError::at(written, text));
        }
        let limit = limit(rule, *rate)?;
        if !limit.is_exact() {
            let text = format!(
                "{rate} is too large for `{}`\nuse a shorter window, or `fixed`",
                rule.algorithm.as_str()
            );
            return Err(SettingError::at(written, text));
        }
        limits.push((tier, limit));
    }
    Ok(limits)
}

fn limit(rule: &settings::Rule, rate: Rate) -> Result<Limit, SettingError> {
    let mut limit = Limit::new(rule.algorithm, rate);
    if let Some(burst) = &rule.burst {
        if rule.algorithm != Algorithm::TokenBucket {
            return Err(SettingError::at(burst, "`burst` needs algorithm = \"token-bucket\""));
        }
        // With several limits, the burst shapes the shortest window and the others stay whole.
        let mut rates = rule.limit.iter().flat_map(|tiers| &tiers.get_ref().0);
        if rates.all(|(_, other)| other.window >= rate.window) {
            limit.capacity = burst.get_ref().get();
        }
    }
    match &rule.cost {
        Some(cost) if cost.get_ref().get() > limit.capacity => Err(SettingError::at(
            cost,
            format!("no request can pay this cost under {rate}\nraise the limit or lower the cost"),
        )),
        _ => Ok(limit),
    }
}

fn window_name(rate: Rate) -> String {
    match rate.window {
        SECOND => "sec".to_owned(),
        MINUTE => "min".to_owned(),
        HOUR => "hour".to_owned(),
        DAY => "day".to_owned(),
        window => Period(window).to_string(),
    }
}
