//! `/v1/audit`.

use axum::{
    Json,
    extract::{Query, State, rejection::QueryRejection},
};
use serde::Deserialize;
use tollgate_core::identity::Clients;
use tollgate_limiter::{Limiter, network_name};

use super::{blocking, cursor, cut_to_page, page_size, target::Target};
use crate::admin::{Problem, wire};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    subject: Option<String>,
    cursor: Option<String>,
    limit: Option<usize>,
}

pub async fn list(
    State(limiter): State<Limiter>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<wire::Events>, Problem> {
    let Query(Listing { subject, cursor, limit }) = query?;
    let size = page_size(limit)?;
    if cursor.as_ref().is_some_and(|id| id.is_empty() || hex::decode(id).is_err()) {
        return Err(cursor::invalid());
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
        let next_cursor = cut_to_page(&mut events, size).map(|last| last.id.clone());
        Ok(Json(wire::Events { events: events.into_iter().map(Into::into).collect(), next_cursor }))
    })
    .await
}

/// Bans are filed under their network, resets under its first address, and users as written.
fn names_of(subject: String, clients: &Clients) -> Vec<String> {
    let mut names = Vec::new();
    if let Ok(target) = Target::read(&subject, clients) {
        names.push(network_name(target.network));
        names.extend(target.is_one_client(clients).then(|| target.network.addr().to_string()));
    }
    names.push(subject);
    names.sort_unstable();
    names.dedup();
    names
}
