//! The `Bearer` scheme of a header that carries a credential.

const SCHEME: &[u8] = b"Bearer";

/// What follows the scheme. Origins take it in any letter case, and with any number of spaces.
#[inline]
pub fn bearer(value: &[u8]) -> Option<&[u8]> {
    let (scheme, token) = value.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then(|| token.trim_ascii_start())
}
