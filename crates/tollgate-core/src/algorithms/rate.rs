//! Rates as people type them.

use std::{fmt, str::FromStr};

use crate::{
    InvalidValue,
    text::deserialize_from_str,
    time::{Millis, Period},
};

/// So many requests in so long: `5/min`, `5 per minute`, `20/10 min`, `10_000/h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The number of requests.
    pub amount: u32,
    /// The time that they are spread over.
    pub window: Millis,
}

impl Rate {
    /// The largest amount that a policy can have.
    pub const MAX_AMOUNT: u32 = 1_000_000_000;
}

impl FromStr for Rate {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let unreadable = || {
            InvalidValue::new(format!("`{text}` is not a rate"))
                .with_help("write a whole number and a window: 5/min, 20/10min, 10_000/h")
        };
        let lower = text.to_ascii_lowercase();
        let (amount, window) =
            lower.split_once('/').or_else(|| lower.split_once("per")).ok_or_else(unreadable)?;
        let digits: String = amount
            .trim_end()
            .trim_end_matches("requests")
            .trim_end_matches("request")
            .trim_end_matches("req")
            .trim_end_matches('r')
            .chars()
            .filter(|c| *c != '_' && !c.is_whitespace())
            .collect();
        let amount: u128 = digits.parse().map_err(|_| unreadable())?;
        if window.trim().is_empty() {
            return Err(unreadable());
        }
        let Period(window) = window.parse()?;
        match u32::try_from(amount) {
            Ok(0) => Err(InvalidValue::new(format!("`{text}` admits nobody"))
                .with_help("a limit must be at least 1")),
            Ok(amount @ ..=Self::MAX_AMOUNT) => Ok(Self { amount, window }),
            _ => Err(InvalidValue::new(format!("`{text}` is too large"))
                .with_help("a limit can be at most 1_000_000_000")),
        }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let window = Period(self.window).to_string();
        let bare_unit =
            window.strip_prefix('1').filter(|unit| unit.starts_with(char::is_alphabetic));
        write!(f, "{}/{}", self.amount, bare_unit.unwrap_or(&window))
    }
}

impl serde::Serialize for Rate {
    fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_str(self)
    }
}

deserialize_from_str!(Rate => "a rate in quotes, such as \"5/min\"");
