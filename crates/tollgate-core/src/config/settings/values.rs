//! Small kinds of value that settings are made of.

use std::{fmt, marker::PhantomData, str::FromStr};

use serde::{
    Deserialize, Deserializer,
    de::{self, IntoDeserializer, MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer},
};

use crate::{InvalidValue, algorithms::Rate, identity::Network, text::deserialize_from_str};

/// Stands in for a secret that an offline command does not have.
pub(in crate::config) const UNSET: &str = "\0unset:";

/// Whether this text stands in for a variable that an offline command does not have.
pub fn is_unset(text: &str) -> bool {
    text.starts_with(UNSET)
}

/// One string, or a list of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(ListVisitor(PhantomData))
    }
}

struct ListVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ListVisitor<T> {
    type Value = List<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string or a list of strings")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<List<T>, E> {
        Ok(List(vec![T::deserialize(text.into_deserializer())?]))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<List<T>, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(items)).map(List)
    }
}

/// A rule's `limit`: one rate, a list, or a table of named tiers.
#[derive(Clone, Debug)]
pub(crate) struct Tiers(pub Vec<(Option<String>, Rate)>);

impl<'de> Deserialize<'de> for Tiers {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_any(TiersVisitor)
    }
}

struct TiersVisitor;

fn unnamed(List(rates): List<Rate>) -> Tiers {
    Tiers(rates.into_iter().map(|rate| (None, rate)).collect())
}

impl<'de> Visitor<'de> for TiersVisitor {
    type Value = Tiers;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a rate such as \"5/min\", a list of rates, or a table of named rates")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Tiers, E> {
        ListVisitor(PhantomData).visit_str(text).map(unnamed)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Tiers, A::Error> {
        ListVisitor(PhantomData).visit_seq(items).map(unnamed)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Tiers, A::Error> {
        let mut tiers = Vec::new();
        while let Some((name, rate)) = entries.next_entry()? {
            tiers.push((Some(name), rate));
        }
        Ok(Tiers(tiers))
    }
}

/// A number of bytes, such as `256 MiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let bytes =
            text.trim().parse::<bytesize::ByteSize>().ok().and_then(|size| size.0.try_into().ok());
        bytes.map(Self).ok_or_else(|| {
            InvalidValue::new(format!("`{text}` is not a size"))
                .with_help("write a number and a unit, such as 256 MiB")
        })
    }
}

/// An entry of `clients.trusted_proxies`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustedProxy {
    /// An address or a range.
    Network(Network),
    /// Cloudflare's edges.
    Cloudflare,
    /// Whoever can open the gateway's Unix socket.
    Unix,
}

impl FromStr for TrustedProxy {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        match text.trim().to_ascii_lowercase().as_str() {
            "cloudflare" => Ok(Self::Cloudflare),
            "unix" => Ok(Self::Unix),
            _ => text.parse().map(Self::Network).map_err(|why: InvalidValue| {
                let help = why.help().unwrap_or_default();
                InvalidValue::new(why.cause())
                    .with_help(format!("{help}, or the word cloudflare or unix"))
            }),
        }
    }
}

deserialize_from_str!(
    Size => "a size in quotes, such as \"256 MiB\"",
    TrustedProxy => "an address or range in quotes",
);
