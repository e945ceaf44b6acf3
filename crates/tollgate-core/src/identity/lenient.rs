//! The token that a lenient origin finds in an `Authorization` header.
//!
//! A token's header and payload are signed as text, so they have one spelling. Its signature is
//! decoded first, and so has as many as the origin's decoder accepts.

use super::bearer;

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// A token, with whatever the client wrote in and after its signature.
pub(super) struct LenientToken<'a> {
    /// The header and the payload, each with the dot after it.
    pub signed: &'a [u8],
    rest: &'a [u8],
}

impl<'a> LenientToken<'a> {
    pub fn find(authorization: &'a [u8]) -> Option<Self> {
        let text = bearer(authorization.trim_ascii_start())?;
        // What WordPress would cut out may hold another user's token, so it is not skipped.
        let start = text.iter().position(|byte| sextet(*byte).is_some() || b"<%".contains(byte))?;
        let end = memchr::memchr_iter(b'.', &text[start..]).nth(1)?;
        let (signed, rest) = text[start..].split_at(end + 1);
        memchr::memchr2(b'<', b'%', signed).is_none().then_some(Self { signed, rest })
    }

    /// The token as its issuer wrote it, if its signature has this many bytes.
    pub fn as_issued(&self, signature_size: usize) -> Option<Vec<u8>> {
        let length = (signature_size * 8).div_ceil(6);
        let spare_bits = length * 6 - signature_size * 8;
        let mut sextets = self.rest.iter().copied().filter_map(sextet);
        let mut token = Vec::with_capacity(self.signed.len() + length);
        token.extend_from_slice(self.signed);
        for position in 1..=length {
            let unused = if position == length { spare_bits } else { 0 };
            token.push(ALPHABET[usize::from(sextets.next()? >> unused << unused)]);
        }
        Some(token)
    }
}

/// The six bits that a character stands for in either Base64 alphabet.
fn sextet(character: u8) -> Option<u8> {
    match character {
        b'A'..=b'Z' => Some(character - b'A'),
        b'a'..=b'z' => Some(character - b'a' + 26),
        b'0'..=b'9' => Some(character - b'0' + 52),
        b'-' | b'+' => Some(62),
        b'_' | b'/' => Some(63),
        _ => None,
    }
}

/// What WordPress's `sanitize_text_field` leaves of a header, if it takes anything out: first tags,
/// then percent-encoded bytes until none is left. It ends at markup that is more than a plain tag.
pub(super) fn sanitized(mut text: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr2(b'<', b'%', text)?;
    let mut kept = Vec::with_capacity(text.len());
    while let [first, rest @ ..] = text {
        if *first == b'<' {
            let Some(rest) = after_plain_tag(rest) else { break };
            text = rest;
            continue;
        }
        kept.push(*first);
        if let [.., b'%', high, low] = kept[..]
            && high.is_ascii_hexdigit()
            && low.is_ascii_hexdigit()
        {
            kept.truncate(kept.len() - 3);
        }
        text = rest;
    }
    Some(kept)
}

/// What follows `b>` or `/b>`. A script or a style is no plain tag, since its content goes too.
fn after_plain_tag(text: &[u8]) -> Option<&[u8]> {
    let text = text.trim_prefix(b"/");
    let (name, rest) = text.split_at(text.iter().position(|byte| !byte.is_ascii_alphanumeric())?);
    let starts =
        |start: &[u8]| name.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start));
    rest.strip_prefix(b">").filter(|_| !name.is_empty() && !starts(b"script") && !starts(b"style"))
}
