//! The API's answers about cases.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_limiter::{self as limiter, CaseStatus};

use super::{
    schemas::CaseStatusSchema,
    values::{ChangeRecord, NextCursor, Rfc3339, rfc_3339},
};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CaseSummary {
    pub id: String,
    pub account: String,
    pub watch: String,
    #[schemars(with = "CaseStatusSchema")]
    pub status: CaseStatus,
    pub opened_at: Rfc3339,
    pub summary: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Case")]
pub struct CaseView {
    #[serde(flatten)]
    pub head: CaseSummary,
    pub evidence: EvidenceView,
    pub decision: Option<ChangeRecord>,
    /// Oldest first.
    pub notes: Vec<NoteView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Cases {
    pub cases: Vec<CaseView>,
    pub next_cursor: Option<NextCursor>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Evidence")]
pub struct EvidenceView {
    pub from: Rfc3339,
    pub to: Rfc3339,
    pub counts: BTreeMap<String, u64>,
    pub samples: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Note")]
pub struct NoteView {
    pub at: Rfc3339,
    pub by: String,
    pub text: String,
}

impl CaseSummary {
    pub(super) fn of(case: &limiter::Case) -> Self {
        Self {
            id: case.id.clone(),
            account: case.account.clone(),
            watch: case.watch.clone(),
            status: case.status,
            opened_at: rfc_3339(case.opened_at),
            summary: case.evidence.summary.clone(),
        }
    }
}

impl From<limiter::Case> for CaseView {
    fn from(case: limiter::Case) -> Self {
        let notes = case.notes.iter().map(|note| ChangeRecord::of(note));
        Self {
            head: CaseSummary::of(&case),
            decision: case.decision.as_deref().map(ChangeRecord::of),
            notes: notes
                .map(|ChangeRecord { at, by, reason }| NoteView { at, by, text: reason })
                .collect(),
            evidence: EvidenceView {
                from: rfc_3339(case.evidence.from),
                to: rfc_3339(case.evidence.to),
                counts: case.evidence.counts,
                samples: case.evidence.samples,
            },
        }
    }
}
