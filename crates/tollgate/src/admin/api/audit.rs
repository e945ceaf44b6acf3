//! `/v1/audit`.

use axum::{Json, extract::State};
use http::Method;
use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_core::identity::Clients;
use tollgate_limiter::{Limiter, network_name};

use super::{
    address::AddressOrRange,
    blocking::blocking,
    extract::Query,
    paging::{Cursor, PageSize, cut_to_page, page_size},
    route::{DISK_FAILED, Route},
};
use crate::admin::{
    problem::Problem,
    wire::{Events, NextCursor},
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listEvents", Method::GET, "/v1/audit", list)
            .summary("List the audit trail, newest first")
            .success("A page of events.")
            .failures(&[DISK_FAILED]),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AuditQuery {
    /// Only this address, range or user.
    subject: Option<String>,
    cursor: Option<Cursor>,
    limit: Option<PageSize>,
}

async fn list(
    State(limiter): State<Limiter>,
    Query(AuditQuery { subject, cursor, limit }): Query<AuditQuery>,
) -> Result<Json<Events>, Problem> {
    let (size, cursor) = (page_size(limit)?, cursor.map(|cursor| cursor.0));
    if cursor.as_ref().is_some_and(|id| id.is_empty() || hex::decode(id).is_err()) {
        return Err(Cursor::invalid());
    }
    blocking(move || {
        let page = |subject| limiter.audit(subject, cursor.as_deref(), size as u32 + 1);
        let names = subject.map(|subject| names_of(subject, limiter.engine().policy().clients()));
        let mut events = match &names {
            None => page(None)?,
            Some(names) => {
                names.iter().map(|name| page(Some(name))).collect::<Result<Vec<_>, _>>()?.concat()
            }
        };
        events.sort_by(|a, b| b.id.cmp(&a.id));
        let next_cursor = cut_to_page(&mut events, size).map(|last| NextCursor(last.id.clone()));
        Ok(Json(Events { events: events.into_iter().map(Into::into).collect(), next_cursor }))
    })
    .await
}

/// Bans are filed under their network, resets under its first address, and users as written.
fn names_of(subject: String, clients: &Clients) -> Vec<String> {
    let mut names = Vec::new();
    if let Ok(named) = AddressOrRange::read(&subject, clients) {
        names.push(network_name(named.network));
        names.extend(named.is_one_client(clients).then(|| named.network.addr().to_string()));
    }
    names.push(subject);
    names.sort_unstable();
    names.dedup();
    names
}
