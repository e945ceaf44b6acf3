//! Text that people type: reading it as a setting, and showing it back.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::de::{
    Visitor, {self},
};

/// Implements `Deserialize` through `FromStr`, so that an error points at the string itself.
#[doc(hidden)]
#[macro_export]
macro_rules! deserialize_from_str {
    ($($type:ty => $expecting:literal),+ $(,)?) => {$(
        $crate::deserialize_from_str!($type => $expecting, schema: schemars::json_schema!({ "type": "string" }));
    )+};
    ($type:ty => $expecting:literal, schema: $schema:expr) => {
        $crate::describe!($type, |_| $schema);

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                input.deserialize_str($crate::text::FromStrVisitor::new($expecting))
            }
        }
    };
}

/// An enum written as one of a few words, in any letter case.
macro_rules! keyword_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant),+ }

        impl $name {
            /// The word that a policy file uses.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!(
                        "unknown value `{text}`\n{}",
                        $crate::text::suggest(text, &[$($word),+])
                    )),
                }
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
                output.serialize_str(self.as_str())
            }
        }

        $crate::deserialize_from_str!(
            $name => "a word in quotes",
            schema: $crate::schema::keywords(&[$($word),+])
        );
    };
}

pub(crate) use deserialize_from_str;
pub(crate) use keyword_enum;

keyword_enum! {
    /// A language in which an account can be written to.
    Language {
        /// The default.
        English = "en",
        /// Written as `fr`.
        French = "fr",
    }
}

#[doc(hidden)]
pub struct FromStrVisitor<T>(&'static str, PhantomData<T>);

impl<T> FromStrVisitor<T> {
    pub fn new(expecting: &'static str) -> Self {
        Self(expecting, PhantomData)
    }
}

impl<T: FromStr<Err: fmt::Display>> Visitor<'_> for FromStrVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

/// The help line for a word that is not among `known`: the nearest one, or else all of them.
pub(crate) fn suggest(word: &str, known: &[&str]) -> String {
    let word = word.to_lowercase();
    let nearest = known
        .iter()
        .map(|candidate| (strsim::jaro(&word, &candidate.to_lowercase()), candidate))
        .max_by(|a, b| a.0.total_cmp(&b.0));
    match nearest {
        Some((likeness, candidate)) if likeness > 0.8 => format!("did you mean `{candidate}`?"),
        Some(_) => format!("use one of: {}", known.join(", ")),
        None => "there are none to choose from".to_owned(),
    }
}

/// Spells out what a terminal would act on: controls, line breaks and changes of direction.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub enum TemplatePiece<'a> {
    Text(&'a str),
    /// Its position among the known names.
    Placeholder(usize),
}

/// Splits a text at each `{name}`. The error reads on from "the text has".
pub fn template<'a>(mut rest: &'a str, names: &[&str]) -> Result<Vec<TemplatePiece<'a>>, String> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) = after.split_once('}').ok_or("a `{` that is never closed")?;
        let index = names.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        let index = index.ok_or_else(|| {
            format!("the unknown placeholder `{{{name}}}`\n{}", suggest(name, names))
        })?;
        pieces.extend([TemplatePiece::Text(before), TemplatePiece::Placeholder(index)]);
        rest = after;
    }
    pieces.push(TemplatePiece::Text(rest));
    Ok(pieces)
}
