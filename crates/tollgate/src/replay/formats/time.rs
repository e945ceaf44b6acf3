//! Times as logs write them.

use std::ops::Range;

use jiff::{Timestamp, civil::DateTime, tz::Offset};
use tollgate_core::time::{Millis, SECOND};

use super::fields::number;

/// From 1990 to 2100. Any other time is a damaged line, or another unit.
pub(super) const PLAUSIBLE: Range<Millis> = 631_152_000_000..4_102_444_800_000;

/// The length of `10/Oct/2026:13:55:36 +0200`.
pub(super) const LOCAL_LENGTH: usize = 26;

const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

/// The last time that was read, since a busy log repeats it.
#[derive(Clone, Debug, Default)]
pub(super) struct LocalTimes([u8; LOCAL_LENGTH], Option<Millis>);

impl LocalTimes {
    #[inline]
    pub fn read(&mut self, text: &[u8]) -> Option<Millis> {
        let text: &[u8; LOCAL_LENGTH] = text.try_into().ok()?;
        if self.0 != *text {
            *self = Self(*text, local(text));
        }
        self.1
    }
}

fn local(text: &[u8; LOCAL_LENGTH]) -> Option<Millis> {
    let two = |at: usize| number(&text[at..at + 2]).map(|value| value as i8);
    let month = MONTHS.iter().position(|name| name.eq_ignore_ascii_case(&text[3..6]))? as i8 + 1;
    let year = number(&text[7..11])? as i16;
    let civil = DateTime::new(year, month, two(0)?, two(12)?, two(15)?, two(18)?, 0).ok()?;
    let sign = match text[21] {
        b'+' => 1,
        b'-' => -1,
        _ => return None,
    };
    let offset = sign * (i32::from(two(22)?) * 3600 + i32::from(two(24)?) * 60);
    let time = Offset::from_seconds(offset).ok()?.to_timestamp(civil).ok()?;
    time.as_millisecond().try_into().ok()
}

pub(super) fn iso(text: &[u8]) -> Option<Millis> {
    str::from_utf8(text).ok()?.parse::<Timestamp>().ok()?.as_millisecond().try_into().ok()
}

/// Reads `12` or `12.345`.
pub(super) fn seconds(text: &[u8]) -> Option<Millis> {
    let mut parts = text.splitn(2, |byte| *byte == b'.');
    let whole = number(parts.next()?)?.checked_mul(SECOND)?;
    let mut fraction = *b"000";
    fraction.iter_mut().zip(parts.next().unwrap_or_default()).for_each(|(to, from)| *to = *from);
    whole.checked_add(number(&fraction)?)
}
