//! `/v1/cases`.

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{JsonRejection, PathRejection, QueryRejection},
    },
};
use serde::Deserialize;
use tollgate_limiter::{CaseStatus, Limiter};

use super::{Grounds, attribution, blocking, cursor, cut_to_page, page_size};
use crate::admin::{Problem, wire};

type Id = Result<Path<String>, PathRejection>;
type Answer = Result<Json<wire::Case>, Problem>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    status: Option<CaseStatus>,
    account: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

pub async fn list(
    State(limiter): State<Limiter>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<wire::Cases>, Problem> {
    let Query(Listing { status, account, cursor, limit }) = query?;
    let size = page_size(limit)?;
    let last = cursor.map(cursor::read_timed::<String>).transpose()?;
    let mut page = limiter.newest_cases(size + 1, |case| {
        status.is_none_or(|status| status == case.status)
            && account.as_ref().is_none_or(|account| *account == case.account)
            && last.as_ref().is_none_or(|(at, id)| (case.opened_at, &case.id) < (*at, id))
    });
    let next_cursor =
        cut_to_page(&mut page, size).map(|last| cursor::timed(last.opened_at, &last.id));
    Ok(Json(wire::Cases { cases: page.into_iter().map(Into::into).collect(), next_cursor }))
}

pub async fn show(State(limiter): State<Limiter>, id: Id) -> Answer {
    Ok(Json(limiter.case(&id?.0)?.into()))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Note {
    text: String,
    by: Option<String>,
}

pub async fn add_note(
    State(limiter): State<Limiter>,
    id: Id,
    body: Result<Json<Note>, JsonRejection>,
) -> Answer {
    let (Path(id), Json(Note { text, by })) = (id?, body?);
    blocking(move || Ok(Json(limiter.add_note(&id, attribution(&by, &Some(text)))?.into()))).await
}

pub async fn dismiss(State(limiter): State<Limiter>, id: Id, grounds: Grounds) -> Answer {
    let Path(id) = id?;
    blocking(move || Ok(Json(limiter.dismiss(&id, grounds.attribution())?.into()))).await
}
