//! A rule's `host`.

use std::str::FromStr;

use crate::{InvalidValue, text::deserialize_from_str};

/// `api.example.org`, or `*.example.org` for every name under it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPattern {
    /// With its leading dot when it is a suffix.
    pub(super) name: String,
}

/// Without the port and a final dot.
pub(super) fn host_name(authority: &[u8]) -> &[u8] {
    let authority = authority.trim_ascii();
    let end = match authority {
        [b'[', ..] => memchr::memchr(b']', authority).map(|bracket| bracket + 1),
        _ => memchr::memchr(b':', authority),
    };
    let host = &authority[..end.unwrap_or(authority.len())];
    host.trim_suffix(b".")
}

impl HostPattern {
    /// Ignores the port, letter case and a final dot, as servers do.
    pub(crate) fn matches(&self, authority: &[u8]) -> bool {
        let host = host_name(authority);
        let start =
            if self.name.starts_with('.') { host.len().saturating_sub(self.name.len()) } else { 0 };
        host[start..].eq_ignore_ascii_case(self.name.as_bytes())
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.matches(other.name.as_bytes())
    }
}

impl FromStr for HostPattern {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let name = text.trim().trim_end_matches('.').to_ascii_lowercase();
        let bare = name.trim_prefix("*.");
        let is_name = bare.split('.').all(|label| {
            !label.is_empty()
                && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        });
        if !(is_name || name.starts_with('[') && name.ends_with(']')) {
            return Err(InvalidValue::new(format!("`{text}` is not a host name"))
                .with_help("write api.example.org or *.example.org, with no scheme or port"));
        }
        Ok(Self { name: name.trim_start_matches('*').to_owned() })
    }
}

impl std::fmt::Display for HostPattern {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", if self.name.starts_with('.') { "*" } else { "" }, self.name)
    }
}

deserialize_from_str!(HostPattern => "a host name in quotes");
