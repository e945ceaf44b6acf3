//! `/v1/refusals`.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    Extension, Json,
    extract::{
        Path, Query,
        rejection::{PathRejection, QueryRejection},
    },
};
use http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_limiter::ClientId;

use super::{blocking, page_size, usage::identify};
use crate::{
    admin::{
        Problem, Status,
        wire::{ClientKind, rfc_3339},
    },
    telemetry::{Missing, Refusal},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    client: Option<String>,
    kind: Option<ClientKind>,
    limit: Option<usize>,
}

pub async fn list(
    Extension(status): Extension<Arc<Status>>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    let Query(Listing { client, kind, limit }) = query?;
    let size = page_size(limit)?;
    let client = client.filter(|text| !text.is_empty());
    let client = client.map(|text| identify(&status.limiter, text, kind)).transpose()?;
    blocking(move || {
        let engine = status.limiter.engine();
        let key = |address| engine.policy().clients().key(address);
        let is_wanted = |refusal: &Arc<Refusal>| match &client {
            None => true,
            Some(ClientId::User(id)) => refusal.user.as_deref() == Some(id.as_str()),
            Some(ClientId::Address(address)) => key(refusal.client.address) == key(Some(*address)),
        };
        let found = status.traffic.refusals.newest_first().filter(is_wanted).take(size);
        let refusals: Vec<_> = found.map(|refusal| describe(&refusal, false)).collect();
        Ok(Json(json!({ "refusals": refusals })))
    })
    .await
}

pub async fn show(
    Extension(status): Extension<Arc<Status>>,
    id: Result<Path<String>, PathRejection>,
) -> Result<Json<Value>, Problem> {
    let refusals = &status.traffic.refusals;
    let detail = match refusals.find(&id?.0) {
        Ok((refusal, is_repeat)) => return Ok(Json(describe(&refusal, is_repeat))),
        Err(Missing::NoId) => "that is not the id of a refusal; copy its X-Request-Id".to_owned(),
        Err(Missing::TooOld) => "that refusal is too old: later ones took its place".to_owned(),
        Err(Missing::OtherInstance) => format!(
            "that id is from another instance, or from before a restart; this one's start with {}",
            refusals.instance
        ),
    };
    Err(Problem::new(StatusCode::NOT_FOUND, detail))
}

fn describe(refusal: &Refusal, is_repeat: bool) -> Value {
    json!({
        "id": refusal.id,
        "at": rfc_3339(refusal.at),
        "status": refusal.cause.status().as_u16(),
        "cause": refusal.cause,
        "method": refusal.method,
        "path": refusal.path,
        "user": refusal.user.as_deref(),
        "client": refusal.client,
        "checks": refusal.checks,
        "retry_after": refusal.retry_after,
        "repeats": refusal.repeats.load(Relaxed),
        "last_at": rfc_3339(refusal.last_at.load(Relaxed)),
        "is_repeat": is_repeat,
    })
}
