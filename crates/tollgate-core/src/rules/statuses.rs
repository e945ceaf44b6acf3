//! Sets of HTTP statuses, as `refund_on` names them.

use std::{fmt, ops::RangeInclusive, str::FromStr};

use http::StatusCode;
use serde::{
    Deserialize, Deserializer,
    de::{self, SeqAccess, Visitor},
};

use crate::InvalidValue;

/// `302`, `"2xx"`, `"200-204"`, or a list of those.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statuses(Vec<RangeInclusive<u16>>);

impl Statuses {
    /// Whether it holds no status.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds this status.
    pub fn contains(&self, status: StatusCode) -> bool {
        self.0.iter().any(|range| range.contains(&status.as_u16()))
    }
}

impl FromStr for Statuses {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let lower = text.trim().to_ascii_lowercase();
        let (first, last) = match (lower.strip_suffix("xx"), lower.split_once('-')) {
            (Some(class), _) => (format!("{class}00"), format!("{class}99")),
            (None, Some((first, last))) => (first.to_owned(), last.to_owned()),
            (None, None) => (lower.clone(), lower),
        };
        match (first.trim().parse(), last.trim().parse()) {
            (Ok(first @ 200..=599), Ok(last @ 200..=599)) if first <= last => {
                Ok(Self(Vec::from([RangeInclusive::new(first, last)])))
            }
            _ => Err(InvalidValue::new(format!("`{text}` is not a final status"))
                .with_help("write 302, \"2xx\" or \"200-204\"")),
        }
    }
}

impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = |range: &RangeInclusive<u16>| match (*range.start(), *range.end()) {
            (first, last) if first == last => first.to_string(),
            (first, last) if first % 100 == 0 && last == first + 99 => format!("{}xx", first / 100),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&self.0.iter().map(name).collect::<Vec<_>>().join(", "))
    }
}

impl<'de> Deserialize<'de> for Statuses {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(StatusesVisitor)
    }
}

struct StatusesVisitor;

impl<'de> Visitor<'de> for StatusesVisitor {
    type Value = Statuses;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a status such as 302 or \"2xx\", or a list of them")
    }

    fn visit_i64<E: de::Error>(self, status: i64) -> Result<Statuses, E> {
        self.visit_str(&status.to_string())
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Statuses, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Statuses, A::Error> {
        let mut all = Statuses::default();
        while let Some(Statuses(ranges)) = items.next_element()? {
            all.0.extend(ranges);
        }
        Ok(all)
    }
}
