//! The error of a value that somebody typed.

use std::fmt;

/// Why a value cannot be used, which prints as its cause and then any help on a line of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidValue {
    cause: String,
    help: Option<String>,
}

impl InvalidValue {
    /// An error with no help.
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None }
    }

    /// Adds a line that says what to write instead.
    #[must_use]
    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Puts `context` in front of the cause.
    #[must_use]
    pub fn prefixed(self, context: &str) -> Self {
        Self { cause: format!("{context} {}", self.cause), ..self }
    }

    /// What is wrong.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What to write instead.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }
}

impl fmt::Display for InvalidValue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "\n{help}"))
    }
}

impl std::error::Error for InvalidValue {}
