//! A field in JSON. Parsers differ on repeated keys and on their letter case, so all of them count.

use std::fmt;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::FieldValues;
use crate::{
    BadRequest,
    normalize::{MAX_VALUES, push_distinct},
};

fn without_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

pub(super) fn starts_as_json(body: &[u8]) -> bool {
    without_mark(body).trim_ascii_start().starts_with(b"{")
}

/// Whatever follows the first document is ignored, as streaming parsers ignore it.
pub(super) fn values(body: &[u8], name: &str, values: &mut FieldValues) -> Result<(), BadRequest> {
    let mut input = serde_json::Deserializer::from_slice(without_mark(body));
    match (Search { rest: Some(name), values }).deserialize(&mut input) {
        Ok(()) => Ok(()),
        Err(_) if values.len() > MAX_VALUES => Err(BadRequest::TooManyInterpretations),
        Err(_) => Err(BadRequest::UnreadableJson),
    }
}

struct Search<'a> {
    /// The levels still to go down, or `None` inside the field.
    rest: Option<&'a str>,
    values: &'a mut FieldValues,
}

impl Search<'_> {
    fn found<E: de::Error>(self, value: impl fmt::Display) -> Result<(), E> {
        match self.rest {
            None => push_distinct(self.values, value.to_string().into_bytes()).map_err(E::custom),
            Some(_) => Ok(()),
        }
    }
}

/// Go also takes `ſ` for `s`, which only a pass through upper case shows.
fn is_same_key(given: &str, wanted: &str) -> bool {
    if given.is_ascii() && wanted.is_ascii() {
        return given.eq_ignore_ascii_case(wanted);
    }
    let fold = |letter: char| letter.to_uppercase().flat_map(char::to_lowercase);
    given.chars().flat_map(fold).eq(wanted.chars().flat_map(fold))
}

impl<'de> DeserializeSeed<'de> for Search<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, input: D) -> Result<(), D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Search<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let levels = self.rest.map(|rest| {
            rest.split_once('.').map_or((rest, None), |(outer, inner)| (outer, Some(inner)))
        });
        while let Some(key) = entries.next_key::<String>()? {
            match levels {
                Some((wanted, rest)) if is_same_key(&key, wanted) => {
                    entries.next_value_seed(Search { rest, values: self.values })?;
                }
                _ => drop(entries.next_value::<IgnoredAny>()?),
            }
        }
        Ok(())
    }

    /// A list stands for each of its items: some origins take the first, and some try them all.
    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(Search { rest: self.rest, values: self.values })?.is_some() {}
        Ok(())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<(), E> {
        self.found(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.found(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.found(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        self.found(value)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        self.found(value)
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        Ok(())
    }
}
