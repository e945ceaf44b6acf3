//! Whom a direct check counts.

use std::net::IpAddr;

/// Whom a direct check counts, in place of the rule's `key`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Subject<'a> {
    /// Subject to bans, and to the policy's allow list and IPv6 prefix.
    Address(IpAddr),
    /// Shares its counter, its own tiers and its suspension with the user of that id.
    Name(&'a str),
}

impl From<IpAddr> for Subject<'_> {
    fn from(address: IpAddr) -> Self {
        Self::Address(address)
    }
}

impl<'a> From<&'a str> for Subject<'a> {
    fn from(name: &'a str) -> Self {
        Self::Name(name)
    }
}

impl<'a> From<&'a String> for Subject<'a> {
    fn from(name: &'a String) -> Self {
        Self::Name(name)
    }
}
