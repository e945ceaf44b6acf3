//! Where a page ended.

use std::{fmt::Display, str::FromStr};

use tollgate_core::time::Millis;

use crate::admin::Problem;

pub fn invalid() -> Problem {
    Problem::invalid("`cursor` is not a `next_cursor`")
}

/// For a list in the order of time, in which an id breaks ties.
pub fn timed(at: Millis, id: impl Display) -> String {
    format!("{at}-{id}")
}

pub fn read_timed<T: FromStr>(cursor: String) -> Result<(Millis, T), Problem> {
    let parts = cursor.split_once('-');
    parts.and_then(|(at, id)| at.parse().ok().zip(id.parse().ok())).ok_or_else(invalid)
}
