//! Errors that point at the line.

use std::{fmt, ops::Range};

use serde::Serialize;
use toml::Spanned;

use crate::text::{printable, suggest};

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
    pub fn at<T>(value: &Spanned<T>, text: impl Into<String>) -> Self {
        Self { span: Some(value.span()), ..Self::nowhere(text) }
    }

    /// An error about no one line of the file.
    pub fn nowhere(text: impl Into<String>) -> Self {
        Self { span: None, text: text.into(), is_unset_variable: false }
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

    pub(super) fn into_text(self) -> String {
        self.text
    }

    pub(super) fn locate(self, file: &str, source: &str) -> PolicyError {
        // A value that is quoted in the cause may have line breaks of its own.
        let (message, help) = match self.text.rsplit_once('\n') {
            Some((message, help)) => (message, Some(printable(help))),
            None => (self.text.as_str(), None),
        };
        let mut error = PolicyError { help, ..PolicyError::new(file, message) };
        if let Some(span) = self.span.filter(|span| span.end > 0) {
            let start = source.floor_char_boundary(span.start);
            let line_start = source[..start].rfind('\n').map_or(0, |at| at + 1);
            let line = source[line_start..].lines().next().unwrap_or_default();
            let column = source[line_start..start].chars().count();
            let end = source.floor_char_boundary(span.end.min(line_start + line.len())).max(start);
            error.line = Some(source[..start].matches('\n').count() + 1);
            error.column = Some(column + 1);
            if !may_hold_secret(&source[..line_start], line) && line.len() <= 300 {
                // A key that is misspelt may be a secret's.
                let is_unknown = message.starts_with("unknown key")
                    && source[end..].trim_start().starts_with('=');
                let line = if is_unknown { &line[..end - line_start] } else { line };
                let shown = line.replace(char::is_control, " ");
                error.excerpt = Some(Box::new((shown, source[start..end].chars().count().max(1))));
            }
        }
        error
    }
}

/// Errors end up in logs, so a line that may hold a credential is not quoted.
fn may_hold_secret(before: &str, line: &str) -> bool {
    let table =
        before.lines().rev().find(|line| line.trim_start().starts_with('[')).unwrap_or_default();
    let (table, line) = (table.to_lowercase(), line.to_lowercase());
    let variable = line
        .split_once('=')
        .and_then(|(_, value)| value.trim().strip_prefix("\"${")?.strip_suffix("}\""));
    let is_variable =
        variable.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
    !is_variable
        && (table.contains("auth")
            || line.trim_start().starts_with("auth")
            || table.contains("test") && (table.contains("headers") || line.contains("headers"))
            || [
                "authorization",
                "cookie",
                "secret",
                "password",
                "token",
                "keys",
                "redis",
                "valkey",
                "webhook",
                "@",
            ]
            .iter()
            .any(|word| line.contains(word)))
}

/// Serde's complaint about a value, in a policy's words. The value is left out: it may be a secret
/// in the wrong place.
fn about_value(message: &str) -> Option<String> {
    let (is_of_type, rest) = match message.strip_prefix("invalid type: ") {
        Some(rest) => (false, rest),
        None => (true, message.strip_prefix("invalid value: ")?),
    };
    let (found, expected) = rest.rsplit_once(", expected ")?;
    let found = match found.split(['"', '`']).next()?.trim_end() {
        _ if is_of_type => return Some(format!("expected {}", kind_of_value(expected))),
        "integer" => "a number",
        "floating point" => "a fraction",
        "string" => "text in quotes",
        "boolean" => "true or false",
        "sequence" => "a list",
        "map" => "a table",
        other => other,
    };
    Some(format!("expected {}, not {found}", kind_of_value(expected)))
}

fn kind_of_value(expected: &str) -> String {
    let (least, name) = expected.strip_prefix("a nonzero ").map_or((0, expected), |name| (1, name));
    match name {
        "u8" => format!("a whole number from {least} to {}", u8::MAX),
        "u16" => format!("a whole number from {least} to {}", u16::MAX),
        "u32" => format!("a whole number from {least} to {}", u32::MAX),
        "u64" | "usize" => format!("a whole number from {least} up"),
        "f64" => "a number".into(),
        "a boolean" => "true or false".into(),
        "a string" => "text in quotes".into(),
        "a sequence" => "a list".into(),
        _ if name == "a map" || name.starts_with("struct ") => "a table".into(),
        _ => expected.into(),
    }
}

impl From<toml::de::Error> for SettingError {
    fn from(error: toml::de::Error) -> Self {
        let text = match error.message().strip_prefix("unknown field ") {
            Some(rest) => {
                let quoted: Vec<&str> = rest.split('`').skip(1).step_by(2).collect();
                let (key, known) = quoted.split_first().unwrap_or((&"", &[]));
                format!("unknown key `{key}`\n{}", suggest(key, known))
            }
            None => about_value(error.message())
                .unwrap_or_else(|| error.message().replace("missing field", "missing key")),
        };
        Self { span: error.span(), ..Self::nowhere(text) }
    }
}

/// An error in a policy file, which prints on one line, or with `{:#}` also quotes the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct PolicyError {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: Option<usize>,
    /// The column in characters, from 1.
    pub column: Option<usize>,
    /// What is wrong.
    pub message: String,
    /// How to mend it.
    pub help: Option<String>,
    /// The line, and how many of its characters to underline.
    #[serde(skip)]
    excerpt: Option<Box<(String, usize)>>,
}

impl PolicyError {
    /// An error about the file as a whole.
    pub fn new(file: &str, message: &str) -> Self {
        let (file, message) = (file.to_owned(), printable(message));
        Self { file, line: None, column: None, message, help: None, excerpt: None }
    }
}

impl fmt::Display for PolicyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.file)?;
        let location = self.line.zip(self.column);
        if let Some((line, column)) = location {
            write!(f, ":{line}:{column}")?;
        }
        write!(f, ": {}", self.message)?;
        if !f.alternate() {
            return self.help.iter().try_for_each(|help| write!(f, " ({help})"));
        }
        if let Some(((line, column), (text, width))) = location.zip(self.excerpt.as_deref()) {
            write!(f, "\n{line:>5} | {text}\n      |{:column$}{}", "", "^".repeat(*width))?;
        }
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for PolicyError {}
