//! Settings that are written as strings.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::de::{self, Visitor};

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
            type Err = $crate::InvalidValue;

            fn from_str(text: &str) -> Result<Self, $crate::InvalidValue> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::InvalidValue::new(format!("unknown value `{text}`"))
                        .with_help($crate::text::suggest(text, &[$($word),+]))),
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

#[derive(Debug)]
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
