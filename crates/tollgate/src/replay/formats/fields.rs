//! The pieces that lines of text are made of.

use std::{borrow::Cow, ops::Range};

use memchr::{memchr, memrchr};
use tollgate_core::redact::closing_quote;

use super::Text;

/// The fields of a line, which are words or are in quotes.
pub(super) struct Fields<'a>(pub &'a [u8]);

impl<'a> Iterator for Fields<'a> {
    type Item = Text<'a>;

    /// A line that was cut short ends its last field.
    #[inline(always)]
    fn next(&mut self) -> Option<Text<'a>> {
        match self.0.trim_ascii_start() {
            [] => None,
            [b'"', inside @ ..] => {
                let (end, has_escapes) = closing_quote(inside);
                self.0 = inside.get(end + 1..).unwrap_or_default();
                Some(if has_escapes { unescaped(&inside[..end]) } else { inside[..end].into() })
            }
            rest => {
                let word;
                (word, self.0) = split_word(rest);
                Some(word.into())
            }
        }
    }
}

/// The first word, and what follows its space.
#[inline(always)]
pub(super) fn split_word(text: &[u8]) -> (&[u8], &[u8]) {
    match text.iter().position(|byte| *byte == b' ') {
        Some(end) => (&text[..end], &text[end + 1..]),
        None => (text, &[]),
    }
}

/// Undoes the escapes of nginx, with or without `escape=json`, and of Apache.
pub(super) fn unescaped(mut text: &[u8]) -> Text<'_> {
    if memchr(b'\\', text).is_none() {
        return text.into();
    }
    let digit = |digit: &u8| char::from(*digit).to_digit(16);
    let mut plain = Vec::with_capacity(text.len());
    loop {
        let byte;
        (byte, text) = match text {
            [] => return plain.into(),
            [b'\\', b'x', high, low, rest @ ..]
            | [b'\\', b'u', b'0', b'0', high, low, rest @ ..]
                if let Some((high, low)) = digit(high).zip(digit(low)) =>
            {
                ((high * 16 + low) as u8, rest)
            }
            [b'\\', letter, rest @ ..] if let Some(at) = memchr(*letter, b"\"\\bfnrtv") => {
                (b"\"\\\x08\x0c\n\r\t\x0b"[at], rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        plain.push(byte);
    }
}

/// `None` for what servers write in place of a missing value.
#[inline(always)]
pub(super) fn given(value: Text<'_>) -> Option<Text<'_>> {
    (!matches!(&*value, b"" | b"-" | b"\"\"")).then_some(value)
}

/// The method and the target of `GET /a HTTP/1.1`.
#[inline(always)]
pub(super) fn request_line(line: Text<'_>) -> (Text<'_>, Text<'_>) {
    let (method, rest) = split_word(&line);
    let version = memrchr(b' ', rest).filter(|space| rest[*space..].starts_with(b" HTTP/"));
    let start = line.len() - rest.len();
    let target = start..start + version.unwrap_or(rest.len());
    (part(&line, 0..method.len()), part(&line, target))
}

#[inline(always)]
fn part<'a>(text: &Text<'a>, range: Range<usize>) -> Text<'a> {
    match text {
        Cow::Borrowed(text) => text[range].trim_ascii().into(),
        Cow::Owned(text) => text[range].trim_ascii().to_vec().into(),
    }
}

/// Digits alone, and few enough of them not to overflow.
#[inline(always)]
pub(super) fn number(digits: &[u8]) -> Option<u64> {
    let add =
        |sum: u64, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + u64::from(digit - b'0'));
    (1..=19).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

#[inline(always)]
pub(super) fn status(digits: &[u8]) -> Option<u16> {
    number(digits).filter(|code| (100..1000).contains(code)).map(|code| code as u16)
}
