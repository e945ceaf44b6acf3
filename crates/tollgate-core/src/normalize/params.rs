//! Query strings and URL-encoded forms, as bytes and with PHP's view of names.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// Each name and value, still encoded.
pub(crate) fn pairs(query: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    query.split(|byte| *byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| {
        match pair.iter().position(|byte| *byte == b'=') {
            Some(equals) => (&pair[..equals], &pair[equals + 1..]),
            None => (pair, &[][..]),
        }
    })
}

pub(crate) fn decode(encoded: &[u8]) -> Cow<'_, [u8]> {
    if !encoded.contains(&b'+') {
        return percent_decode(encoded).into();
    }
    let spaced: Vec<u8> =
        encoded.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

/// The decoded values of every parameter that an origin could take for `wanted`.
pub(crate) fn values<'a>(query: &'a [u8], wanted: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    pairs(query)
        .filter(move |(name, _)| name.len() >= wanted.len() && is_named(&decode(name), wanted))
        .map(|(_, value)| decode(value))
}

/// Whether a decoded name is `wanted`, or is to PHP, alone or as an array.
pub(crate) fn is_named(name: &[u8], wanted: &str) -> bool {
    name == wanted.as_bytes() || subscripts(name, wanted).is_some()
}

/// What follows `wanted` in a decoded name, such as `[0][path]`. PHP drops leading spaces, cuts
/// at NUL, and reads a dot, a space or an unclosed `[` as an underscore.
pub(crate) fn subscripts<'a>(name: &'a [u8], wanted: &str) -> Option<&'a [u8]> {
    let name = &name[name.iter().position(|byte| *byte != b' ')?..];
    let name = name.split(|byte| *byte == 0).next()?;
    let (base, rest) = name.split_at_checked(wanted.len())?;
    let same = base.iter().zip(wanted.bytes()).all(|(given, wanted)| {
        *given == wanted || wanted == b'_' && matches!(given, b'.' | b' ' | b'[')
    });
    (same && matches!(rest, [] | [b'[', ..])).then_some(rest)
}

/// What `absint` makes of a value, by its leading number: 7 of `7.0`, `-7`, `0.7e1` or `7th`.
pub(crate) fn as_id(value: &[u8]) -> Option<u64> {
    let value = value.trim_ascii_start();
    let digits_end =
        |from: usize| from + value[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let past = |at: usize, any_of: &[u8]| {
        at + usize::from(value.get(at).is_some_and(|byte| any_of.contains(byte)))
    };
    let end = digits_end(past(digits_end(past(0, b"+-")), b"."));
    let with_exponent = digits_end(past(past(end, b"eE"), b"+-"));
    let parse = |end: usize| std::str::from_utf8(&value[..end]).ok()?.parse::<f64>().ok();
    // Past 2^53 a float would name a neighbour.
    let number = parse(with_exponent).or_else(|| parse(end))?.abs();
    (1.0..9e15).contains(&number).then_some(number as u64)
}
