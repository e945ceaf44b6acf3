//! An error with its file, line and column.

use std::{fmt, ops::Range};

use serde::Serialize;

use crate::text::printable;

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

    /// `text` is the cause, then optionally a line of help.
    pub(super) fn located(
        file: &str,
        source: &str,
        span: Option<Range<usize>>,
        text: &str,
    ) -> Self {
        // A value that is quoted in the cause may have line breaks of its own.
        let (message, help) = match text.rsplit_once('\n') {
            Some((message, help)) => (message, Some(printable(help))),
            None => (text, None),
        };
        let mut error = Self { help, ..Self::new(file, message) };
        if let Some(span) = span.filter(|span| span.end > 0) {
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
