//! Printing for people and for programs.

use std::io::{self, Write};

use serde::Serialize;
pub use tollgate_core::printable;

pub use crate::text::table;

/// A reader that has seen enough, such as `head`, is no failure.
pub fn print(text: &str) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(why) if why.kind() != io::ErrorKind::BrokenPipe => Err(why.into()),
        _ => Ok(()),
    }
}

pub fn print_json(report: &impl Serialize) -> anyhow::Result<()> {
    print(&serde_json::to_string_pretty(report)?)
}

/// On standard error, so that a report stays fit for a pipe.
pub fn note(text: &str) {
    let _ = writeln!(io::stderr(), "note: {text}");
}

/// One of the API's times, without its milliseconds.
pub fn time(rfc_3339: &str) -> String {
    let time = rfc_3339.parse::<jiff::Timestamp>();
    time.map_or_else(|_| printable(rfc_3339), |time| format!("{time:.0}"))
}
