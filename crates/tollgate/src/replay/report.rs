//! The result of a replay, which is also its JSON.

use serde::Serialize;

use super::{
    against::Comparison,
    notes::Note,
    source::{Log, Skipped},
    summary::Summary,
};

/// `lines` is `skipped` + `allowed` + `refused`.
#[derive(Serialize)]
pub struct Report {
    pub lines: u64,
    pub skipped: u64,
    pub from: Option<String>,
    pub to: Option<String>,
    #[serde(flatten)]
    pub summary: Summary,
    pub against: Option<Comparison>,
    pub notes: Vec<Note>,
    pub skipped_lines: Skipped,
    pub logs: Vec<Log>,
}
