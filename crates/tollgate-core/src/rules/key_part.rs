//! What a rule counts by.

use std::{fmt, str::FromStr};

use http::HeaderName;

use crate::{
    InvalidValue,
    normalize::Framework,
    text::{deserialize_from_str, suggest},
};

/// One entry of a rule's `key`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum KeyPart {
    /// The client's address.
    Ip,
    /// The verified user.
    User,
    /// One counter for everyone.
    Global,
    /// The segment that the pattern gives this name.
    Path(String),
    /// A parameter of the query.
    Query(String),
    /// A header.
    Header(HeaderName),
    /// A field of the body.
    Body(String),
}

impl KeyPart {
    /// Whether its value can come from the body.
    pub fn reads_body(&self, framework: Framework) -> bool {
        match self {
            Self::Body(_) => true,
            Self::Path(_) => framework == Framework::WordPress,
            _ => false,
        }
    }
}

impl FromStr for KeyPart {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let (kind, name) = text.trim().split_once('.').unwrap_or((text.trim(), ""));
        match (kind.to_ascii_lowercase().as_str(), name.is_empty()) {
            ("ip", true) => Ok(Self::Ip),
            ("user", true) => Ok(Self::User),
            ("global", true) => Ok(Self::Global),
            ("path", false) => Ok(Self::Path(name.to_owned())),
            ("query", false) => Ok(Self::Query(name.to_owned())),
            ("body", false) => Ok(Self::Body(name.to_owned())),
            ("header", false) => name
                .parse()
                .map(Self::Header)
                .map_err(|_| InvalidValue::new(format!("`{name}` is not a header name"))),
            _ => {
                let known =
                    ["ip", "user", "global", "path.NAME", "query.NAME", "header.NAME", "body.NAME"];
                Err(InvalidValue::new(format!("unknown key `{text}`"))
                    .with_help(suggest(text, &known)))
            }
        }
    }
}

impl fmt::Display for KeyPart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Ip => f.write_str("ip"),
            Self::User => f.write_str("user"),
            Self::Global => f.write_str("global"),
            Self::Path(name) => write!(f, "path.{name}"),
            Self::Query(name) => write!(f, "query.{name}"),
            Self::Header(name) => write!(f, "header.{name}"),
            Self::Body(name) => write!(f, "body.{name}"),
        }
    }
}

deserialize_from_str!(KeyPart => "a key in quotes, such as \"ip\" or \"user\"");
