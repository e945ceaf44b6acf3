//! The phrases of one language, and its way of writing numbers, durations and lists.

use std::collections::BTreeMap;

use clap::ValueEnum;
use indicatif::HumanCount;
use minijinja::{Environment, UndefinedBehavior, Value, context};
use tollgate_core::time::{DAY, HOUR, MINUTE, Millis, SECOND};

const UNITS: [(Millis, &str); 4] =
    [(DAY, "days"), (HOUR, "hours"), (MINUTE, "minutes"), (SECOND, "seconds")];

#[derive(Clone, Copy, ValueEnum)]
pub enum Language {
    En,
    Fr,
}

pub struct Wording {
    phrases: BTreeMap<String, String>,
    engine: Environment<'static>,
}

/// `say!(words, "phrase", name = value)`. Values are Markdown already.
macro_rules! say {
    ($words:expr, $phrase:expr $(, $name:ident = $value:expr)* $(,)?) => {
        $words.render($phrase, minijinja::context! { $($name => $value),* })
    };
}
pub(super) use say;

impl Wording {
    pub fn of(language: Language) -> Self {
        let source = match language {
            Language::En => include_str!("en.toml"),
            Language::Fr => include_str!("fr.toml"),
        };
        let mut engine = Environment::empty();
        engine.set_undefined_behavior(UndefinedBehavior::Strict);
        Self { phrases: toml::from_str(source).expect("the built-in wording is valid"), engine }
    }

    pub fn render(&self, phrase: &str, values: Value) -> String {
        self.engine.render_str(&self.phrases[phrase], values).expect("a phrase gets its values")
    }

    pub fn number(&self, number: u64) -> String {
        HumanCount(number).to_string().replace(',', &self.phrases["thousands_separator"])
    }

    /// A number with its noun: "1,000 requests".
    pub fn count(&self, noun: &str, count: impl Into<u64>) -> String {
        let count = count.into();
        self.render(noun, context! { n => self.number(count), one => count == 1 })
    }

    /// "24 hours" rather than "one day", which could be taken for a date.
    pub fn duration(&self, length: Millis) -> String {
        let (count, unit) = if length == DAY { (24, "hours") } else { in_largest_unit(length) };
        self.count(unit, count)
    }

    /// "per minute", or "per 10 minutes".
    pub fn per(&self, window: Millis) -> String {
        match in_largest_unit(window) {
            (1, unit) => say!(self, &format!("per_{unit}")),
            _ => say!(self, "per_period", period = self.duration(window)),
        }
    }

    /// "a, b and c".
    pub fn list(&self, items: impl IntoIterator<Item = String>) -> String {
        let mut items: Vec<_> = items.into_iter().collect();
        let last = items.pop().unwrap_or_default();
        if items.is_empty() {
            last
        } else {
            say!(self, "and", first = items.join(", "), last = last)
        }
    }
}

fn in_largest_unit(length: Millis) -> (u64, &'static str) {
    let whole = UNITS.into_iter().find(|(unit, _)| length.is_multiple_of(*unit));
    whole.map_or((length, "milliseconds"), |(unit, name)| (length / unit, name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_languages_have_the_same_phrases_with_the_same_values() {
        let outline = |language| {
            let Wording { phrases, engine } = Wording::of(language);
            let values = |text: &str| {
                let mut names = engine.template_from_str(text).unwrap().undeclared_variables(false);
                // Whether a plural shows is the language's own business.
                names.remove("one");
                names
            };
            phrases.iter().map(|(name, text)| (name.clone(), values(text))).collect::<Vec<_>>()
        };
        assert_eq!(outline(Language::En), outline(Language::Fr));
    }
}
