//! Numbers as a report writes them.

use indicatif::HumanCount;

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
