//! Errors that point at the line.

mod located;
mod wording;

use std::ops::Range;

use toml::Spanned;

pub use self::located::PolicyError;
use crate::InvalidValue;

/// What is wrong with a setting, before [`Document::locate`](super::Document::locate) finds its line.
#[derive(Debug)]
pub struct SettingError {
    span: Option<Range<usize>>,
    /// The cause, then optionally a line of help.
    text: String,
    pub(super) is_unset_variable: bool,
}

impl SettingError {
    /// An error about this value, whose `text` may end in a line of help.
    pub fn at<T>(value: &Spanned<T>, text: impl ToString) -> Self {
        Self { span: Some(value.span()), ..Self::nowhere(text) }
    }

    /// An error about no one line of the file.
    pub fn nowhere(text: impl ToString) -> Self {
        Self { span: None, text: text.to_string(), is_unset_variable: false }
    }

    /// A TOML syntax error. Text pasted from a page brings characters that only look right.
    pub(super) fn syntax(error: toml::de::Error, source: &str) -> Self {
        let location = error.span().and_then(|span| {
            source.get(span.start..source.ceil_char_boundary(span.end.max(span.start + 1)))
        });
        let is_look_alike = |c: &char| !c.is_ascii() && (c.is_whitespace() || "“”‘’".contains(*c));
        let mut error = Self::from(error);
        if let Some(found) = location.unwrap_or_default().chars().find(is_look_alike) {
            let plain = if found.is_whitespace() { "space" } else { "quote" };
            let code = u32::from(found);
            error.text =
                format!("U+{code:04X} only looks like a {plain}\ntype a plain {plain} here");
        }
        error
    }

    pub(super) fn locate(self, file: &str, source: &str) -> PolicyError {
        PolicyError::located(file, source, self.span, &self.text)
    }
}

impl From<SettingError> for InvalidValue {
    fn from(SettingError { text, .. }: SettingError) -> Self {
        match text.rsplit_once('\n') {
            Some((cause, help)) => Self::new(cause).with_help(help),
            None => Self::new(text),
        }
    }
}

impl From<toml::de::Error> for SettingError {
    fn from(error: toml::de::Error) -> Self {
        Self { span: error.span(), ..Self::nowhere(wording::reworded(error.message())) }
    }
}
