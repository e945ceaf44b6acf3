//! Showing a piece of a log without what may be secret in it.

use memchr::memchr2;

const LONGEST_SHOWN: usize = 200;
/// A word this long may be a token.
const LONGEST_WORD: usize = 19;
/// Nothing is shown after one of these, unless it is in a path.
const WARNINGS: [&str; 11] = [
    "auth", "cookie", "bearer", "basic", "token", "secret", "passw", "key", "session", "query",
    "args",
];

/// Printable ASCII and `…`, with no query, value after `=`, password in a URL or long word.
pub fn redacted(text: &[u8]) -> String {
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'+' | b'-');
    let span =
        |text: &[u8], ends: &[u8]| text.iter().take_while(|byte| !ends.contains(byte)).count();
    let (mut shown, mut rest) = (String::new(), text);
    while let [first, after @ ..] = rest {
        let (word, after_word) =
            rest.split_at(rest.iter().take_while(|byte| is_in_word(byte)).count());
        let is_warning = || {
            let word = String::from_utf8_lossy(word).to_ascii_lowercase();
            !shown.ends_with('/') && WARNINGS.iter().any(|warning| word.contains(warning))
        };
        let (kept, hidden) = match first {
            _ if shown.len() >= LONGEST_SHOWN => (0, rest.len()),
            b'?' | b'#' => (1, closing_quote(after).0),
            b'=' if after.starts_with(b"\"") => (2, closing_quote(&after[1..]).0),
            b'=' => (1, span(after, b" \"")),
            b':' if after.starts_with(b"//") => {
                let authority = &after[2..][..span(&after[2..], b"/ \"")];
                (3, authority.iter().rposition(|byte| *byte == b'@').unwrap_or(0))
            }
            _ if is_warning() && word.len() <= LONGEST_WORD => (word.len(), after_word.len()),
            _ if is_warning() => (0, rest.len()),
            _ if may_be_token(word) => (0, word.len()),
            _ => (word.len().clamp(1, LONGEST_SHOWN), 0),
        };
        for byte in &rest[..kept] {
            match byte {
                b' '..=b'~' => shown.push(char::from(*byte)),
                _ => shown.push_str(&format!("\\x{byte:02x}")),
            }
        }
        shown.extend((hidden > 0).then_some('…'));
        rest = &rest[kept + hidden..];
    }
    shown
}

/// Whether it is long, and not plain words such as `forgot-my-password-again` or `filter[city]`.
pub(crate) fn may_be_token(word: &[u8]) -> bool {
    let is_plain = |part: &[u8]| part.len() < 14 && part.iter().all(u8::is_ascii_lowercase);
    word.len() > LONGEST_WORD && !word.split(|byte| b"-_[]".contains(byte)).all(is_plain)
}

/// Where the text in quotes ends, and whether it holds an escape.
#[inline(always)]
pub fn closing_quote(inside: &[u8]) -> (usize, bool) {
    let mut from = 0;
    while let Some(found) = inside.get(from..).and_then(|rest| memchr2(b'"', b'\\', rest)) {
        if inside[from + found] == b'"' {
            return (from + found, from > 0);
        }
        from += found + 2;
    }
    (inside.len(), from > 0)
}
