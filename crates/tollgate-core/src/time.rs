//! Time as integers, and lengths of time as people type them.

use std::{fmt, str::FromStr, time::Duration};

use crate::{InvalidValue, text::deserialize_from_str};

/// Milliseconds: a length of time, or a point on a timeline that never runs backwards.
pub type Millis = u64;

/// One second.
pub const SECOND: Millis = 1000;
/// One minute.
pub const MINUTE: Millis = 60 * SECOND;
/// One hour.
pub const HOUR: Millis = 60 * MINUTE;
/// One day.
pub const DAY: Millis = 24 * HOUR;

/// The longest [`Period`].
pub const LONGEST: Millis = 3660 * DAY;

/// Largest first; the first spelling is the one that is printed.
const UNITS: [(Millis, &[&str]); 6] = [
    (DAY, &["d", "day", "days"]),
    (HOUR, &["h", "hr", "hrs", "hour", "hours"]),
    (MINUTE, &["min", "m", "mn", "mins", "minute", "minutes"]),
    (SECOND, &["s", "sec", "secs", "second", "seconds"]),
    (1, &["ms", "millisecond", "milliseconds"]),
    (7 * DAY, &["w", "week", "weeks"]),
];

/// Whole seconds, rounded up.
pub fn seconds(time: Millis) -> u64 {
    time.div_ceil(SECOND)
}

/// A length of time above zero, such as `100ms`, `10 min`, `1h30m` or a bare `hour`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Period(pub Millis);

impl Period {
    /// The same length as a [`Duration`].
    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }
}

impl FromStr for Period {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let unreadable = || {
            InvalidValue::new(format!("`{}` is not a length of time", text.trim())).with_help(
                "write a whole number and a unit (ms, s, min, h, d, w), such as 30s or 10min",
            )
        };
        let lower = text.to_ascii_lowercase();
        let mut rest = lower.trim();
        let mut total: Millis = 0;
        while !rest.is_empty() {
            let (digits, after) = split_while(rest, |c| c.is_ascii_digit());
            let (word, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
            let bare_unit = digits.is_empty() && total == 0 && after.is_empty();
            let count: u64 =
                if bare_unit { 1 } else { digits.parse().map_err(|_| unreadable())? };
            let (unit, _) =
                UNITS.iter().find(|(_, words)| words.contains(&word)).ok_or_else(unreadable)?;
            total = total.saturating_add(count.saturating_mul(*unit));
            rest = after.trim_start();
        }
        match total {
            0 => Err(InvalidValue::new("a length of time must be more than zero")),
            1..=LONGEST => Ok(Self(total)),
            _ => Err(InvalidValue::new(format!(
                "`{}` is longer than the ten years allowed",
                text.trim()
            ))),
        }
    }
}

fn split_while(text: &str, keep: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !keep(c)).unwrap_or(text.len()))
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (unit, words) =
            UNITS.iter().find(|(unit, _)| self.0.is_multiple_of(*unit)).ok_or(fmt::Error)?;
        write!(f, "{}{}", self.0 / unit, words[0])
    }
}

deserialize_from_str!(Period => "a length of time in quotes, such as \"30s\"");
