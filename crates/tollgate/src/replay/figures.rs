//! Numbers and times as a report writes them.

use indicatif::HumanCount;
use tollgate_core::time::Millis;

/// With commas between thousands.
pub fn count(number: u64) -> String {
    HumanCount(number).to_string()
}

pub fn share(part: u64, whole: u64) -> String {
    match 100.0 * part as f64 / whole.max(1) as f64 {
        percent if part > 0 && percent < 0.1 => "<0.1%".into(),
        percent if part < whole && percent > 99.9 => ">99.9%".into(),
        percent => format!("{percent:.1}%"),
    }
}

/// In UTC, to the second.
pub fn date(time: Millis) -> String {
    jiff::Timestamp::from_second((time / 1000) as i64).unwrap_or_default().to_string()
}
