//! Checking the `[[watch]]` tables.

use std::{num::NonZeroU32, ops::Range};

use toml::Spanned;

use super::rules;
use crate::{
    algorithms::Rate,
    config::{
        SettingError,
        checks::check_secure_url,
        settings::{
            Settings,
            watch::{Kind, Watch},
        },
    },
    routing::Pattern,
    rules::Mode,
    time::{DAY, HOUR, MINUTE},
    watch::{self, Measure, WatchMetric, Watches, Webhook},
};

const MOST_WATCHES: usize = 16;
/// Each id or page is remembered, so their number bounds an account's memory.
const HIGHEST_THRESHOLD: u32 = 20_000;
const LONGEST_WINDOW: u64 = 7 * DAY;

const FACTOR: f64 = 3.0;
const DEFAULT_PEAK: u32 = 1000;
const FLOOR: u32 = 300;
const IDS: Rate = Rate { amount: 1000, window: DAY };
const PAGES: Rate = Rate { amount: 50, window: DAY };
const READS: Rate = Rate { amount: 100, window: 10 * MINUTE };
const PAGE_PARAMS: &[&str] =
    &["page", "paged", "offset", "skip", "cursor", "starting_after", "page_token", "pageToken"];

pub(super) fn compile(settings: &Settings, base: &[String]) -> Result<Watches, SettingError> {
    let mut all = Vec::<watch::Watch>::new();
    for written in settings.watch.iter().map(Spanned::get_ref) {
        let name = written.name.get_ref();
        let error = |text: String| SettingError::at(&written.name, text);
        rules::check_name(name).map_err(|why| SettingError::at(&written.name, why))?;
        if all.iter().any(|watch| watch.name == *name) {
            return Err(error(format!("there is already a watch named `{name}`")));
        }
        if all.len() == MOST_WATCHES {
            return Err(error(format!("a policy has at most {MOST_WATCHES} watches")));
        }
        let auth = &settings.auth;
        if auth.jwt.is_none()
            && auth.api_keys.is_none()
            && auth.proxy.is_none()
            && auth.vouch.is_none()
        {
            return Err(error(format!(
                "watch `{name}` looks at users, and no request can have one\nadd an [auth] table, such as [auth.jwt]"
            )));
        }
        if written.patterns.is_none() && written.kind != Kind::Volume {
            return Err(error(format!(
                "watch `{name}` does not say which routes it looks at\nadd match = [\"GET /people\", \"GET /people/{{id}}\"]"
            )));
        }
        written.check_keys()?;
        let patterns = rules::patterns(&written.patterns, settings.api.framework, base)?;
        all.push(watch::Watch {
            name: name.clone(),
            metrics: written.metrics(&patterns)?,
            patterns,
            except: written.except.0.clone(),
            suspends: written.suspend && settings.mode == Mode::Enforce,
            webhook: written.webhook()?,
        });
    }
    Ok(Watches::new(all))
}

impl Watch {
    fn check_keys(&self) -> Result<(), SettingError> {
        fn span<T>(value: &Option<Spanned<T>>) -> Option<Range<usize>> {
            value.as_ref().map(Spanned::span)
        }
        let keys = [
            ("factor", Kind::Volume, span(&self.factor)),
            ("default_peak", Kind::Volume, span(&self.default_peak)),
            ("floor", Kind::Volume, span(&self.floor)),
            ("ids", Kind::Walk, span(&self.ids)),
            ("pages", Kind::Walk, span(&self.pages)),
            ("page_params", Kind::Walk, span(&self.page_params)),
            ("reads", Kind::Sensitive, span(&self.reads)),
            ("after_login", Kind::Sensitive, span(&self.after_login)),
        ];
        keys.into_iter().try_for_each(|(key, kind, span)| match span {
            Some(span) if kind != self.kind => Err(SettingError::at(
                &Spanned::new(span, ()),
                format!("`{key}` needs kind = \"{}\"", kind.as_str()),
            )),
            _ => Ok(()),
        })
    }

    fn metrics(&self, patterns: &[Pattern]) -> Result<Vec<WatchMetric>, SettingError> {
        let metric = |measure, threshold| WatchMetric::new(self.name.get_ref(), measure, threshold);
        let count = |written: &Option<Spanned<NonZeroU32>>, usual| {
            written.as_ref().map_or(usual, |count| count.get_ref().get())
        };
        Ok(match self.kind {
            Kind::Volume => {
                let factor = match &self.factor {
                    None => FACTOR,
                    Some(factor) if (1.0..=1000.0).contains(factor.get_ref()) => *factor.get_ref(),
                    Some(factor) => {
                        return Err(SettingError::at(
                            factor,
                            "`factor` must be between 1 and 1000",
                        ));
                    }
                };
                let default_peak = count(&self.default_peak, DEFAULT_PEAK);
                let floor = Rate { amount: count(&self.floor, FLOOR), window: HOUR };
                vec![metric(Measure::Requests { factor, default_peak }, floor)]
            }
            Kind::Walk => {
                self.check_walked(patterns)?;
                let parameters = match &self.page_params {
                    Some(names) => names.get_ref().0.clone(),
                    None => PAGE_PARAMS.iter().map(ToString::to_string).collect(),
                };
                vec![
                    metric(Measure::Ids, threshold(&self.ids, IDS)?),
                    metric(Measure::Pages { parameters }, threshold(&self.pages, PAGES)?),
                ]
            }
            Kind::Sensitive => {
                let soon = self.after_login.as_ref().map_or(HOUR, |period| period.get_ref().0);
                vec![metric(Measure::ReadsAfterLogin { soon }, threshold(&self.reads, READS)?)]
            }
        })
    }

    /// A walk by ids that could never be seen is an error.
    fn check_walked(&self, patterns: &[Pattern]) -> Result<(), SettingError> {
        if patterns.iter().any(|pattern| pattern.captures().next().is_some()) {
            return Ok(());
        }
        let help = "name the id's segment in `match`: \"GET /people/{id}\"";
        match (&self.ids, &self.patterns) {
            (Some(ids), _) => Err(SettingError::at(ids, format!("no pattern has an id\n{help}"))),
            (_, Some(written)) if patterns.iter().any(|pattern| pattern.open_ended) => {
                Err(SettingError::at(written, format!("`*` does not say where the id is\n{help}")))
            }
            _ => Ok(()),
        }
    }

    fn webhook(&self) -> Result<Option<Webhook>, SettingError> {
        match (&self.webhook, &self.webhook_secret) {
            (None, None) => Ok(None),
            (None, Some(key)) => Err(SettingError::at(key, "`webhook_secret` needs a `webhook`")),
            (_, Some(key)) if key.get_ref().reveal().is_empty() => {
                Err(SettingError::at(key, "the secret is empty"))
            }
            (Some(url), key) => {
                let text = Spanned::new(url.span(), url.get_ref().reveal().to_owned());
                check_secure_url("webhook", &text)?;
                let signing_key = key.as_ref().map(|key| key.get_ref().clone());
                Ok(Some(Webhook { url: url.get_ref().clone(), signing_key }))
            }
        }
    }
}

fn threshold(written: &Option<Spanned<Rate>>, usual: Rate) -> Result<Rate, SettingError> {
    let Some(written) = written else { return Ok(usual) };
    let rate = *written.get_ref();
    if rate.amount > HIGHEST_THRESHOLD || !(MINUTE..=LONGEST_WINDOW).contains(&rate.window) {
        let text = "a watch counts up to 20_000, over a window between 1min and 7d";
        return Err(SettingError::at(written, text));
    }
    Ok(rate)
}
