//! `/v1/cases`.

use axum::{Json, extract::State};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_limiter::{Attribution, CaseStatus, Limiter};

use super::{
    attribution::{Author, AuthorAndReason, attribution},
    blocking::blocking,
    extract::{Body, Path, Query},
    operation::Failure,
    paging::{Cursor, PageSize, cut_to_page, page_size},
    route::{DISK_FAILED, Route, SAVED, WRONG_STATE},
};
use crate::admin::{
    problem::Problem,
    wire::{CaseView, Cases, schemas::CaseStatusSchema},
};

const NO_SUCH_CASE: Failure = (StatusCode::NOT_FOUND, "There is no such case.");

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listCases", Method::GET, "/v1/cases", list)
            .summary("List cases, newest first")
            .success("A page of cases."),
        Route::new("showCase", Method::GET, "/v1/cases/{id}", show)
            .summary("Read a case")
            .success("The case.")
            .failures(&[NO_SUCH_CASE]),
        Route::new("addNote", Method::POST, "/v1/cases/{id}/notes", add_note)
            .summary("Add a note to a case")
            .success(SAVED)
            .failures(&[NO_SUCH_CASE, WRONG_STATE, DISK_FAILED]),
        Route::new("dismissCase", Method::POST, "/v1/cases/{id}/dismiss", dismiss)
            .summary("Close an open case")
            .success(SAVED)
            .failures(&[NO_SUCH_CASE, WRONG_STATE, DISK_FAILED]),
    ]
}

type CaseResponse = Result<Json<CaseView>, Problem>;

#[derive(Deserialize, JsonSchema)]
struct CasePath {
    /// A case's id.
    id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CasesQuery {
    /// Only those with this status.
    #[schemars(with = "Option<CaseStatusSchema>")]
    status: Option<CaseStatus>,
    /// Only this account's.
    account: Option<String>,
    cursor: Option<Cursor>,
    limit: Option<PageSize>,
}

async fn list(
    State(limiter): State<Limiter>,
    Query(CasesQuery { status, account, cursor, limit }): Query<CasesQuery>,
) -> Result<Json<Cases>, Problem> {
    let size = page_size(limit)?;
    let last = cursor.map(Cursor::read_timed::<String>).transpose()?;
    let mut page = limiter.cases().list(size + 1, |case| {
        status.is_none_or(|status| status == case.status)
            && account.as_ref().is_none_or(|account| *account == case.account)
            && last.as_ref().is_none_or(|(at, id)| (case.opened_at, &case.id) < (*at, id))
    });
    let next_cursor =
        cut_to_page(&mut page, size).map(|last| Cursor::timed(last.opened_at, &last.id));
    Ok(Json(Cases { cases: page.into_iter().map(Into::into).collect(), next_cursor }))
}

async fn show(State(limiter): State<Limiter>, Path(path): Path<CasePath>) -> CaseResponse {
    Ok(Json(limiter.cases().get(&path.id)?.into()))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NoteRequest {
    /// It can have up to 10,000 bytes.
    text: String,
    by: Option<Author>,
}

async fn add_note(
    State(limiter): State<Limiter>,
    Path(CasePath { id }): Path<CasePath>,
    Body(NoteRequest { text, by }): Body<NoteRequest>,
) -> CaseResponse {
    blocking(move || {
        let note = Attribution { reason: &text, ..attribution(&by, &None) };
        Ok(Json(limiter.cases().add_note(&id, note)?.into()))
    })
    .await
}

async fn dismiss(
    State(limiter): State<Limiter>,
    Path(CasePath { id }): Path<CasePath>,
    body: AuthorAndReason,
) -> CaseResponse {
    blocking(move || Ok(Json(limiter.cases().dismiss(&id, body.attribution())?.into()))).await
}
