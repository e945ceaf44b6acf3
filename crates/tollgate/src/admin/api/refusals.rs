//! `/v1/refusals`.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{Extension, Json};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_core::explain::Derivation;
use tollgate_limiter::ClientId;

use super::{
    address::identify,
    blocking::blocking,
    extract::{Path, Query},
    operation::Failure,
    paging::{PageSize, page_size},
    route::Route,
};
use crate::{
    admin::{
        problem::Problem,
        status::Status,
        wire::{ClientKind, Rfc3339, rfc_3339, schemas::DerivationSchema},
    },
    telemetry::{Cause, Checked, Missing, Refusal},
};

const NO_SUCH_REFUSAL: Failure =
    (StatusCode::NOT_FOUND, "The id is another instance's, is too old, or is no id.");

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listRefusals", Method::GET, "/v1/refusals", list)
            .summary("List this instance's recent refusals")
            .success("The refusals, newest first."),
        Route::new("showRefusal", Method::GET, "/v1/refusals/{id}", show)
            .summary("Say why a request was refused")
            .success("The record.")
            .failures(&[NO_SUCH_REFUSAL]),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RefusalsQuery {
    /// Only this address's or user's.
    client: Option<String>,
    kind: Option<ClientKind>,
    limit: Option<PageSize>,
}

#[derive(Serialize, JsonSchema)]
struct Refusals {
    refusals: Vec<RefusalView>,
}

async fn list(
    Extension(status): Extension<Arc<Status>>,
    Query(RefusalsQuery { client, kind, limit }): Query<RefusalsQuery>,
) -> Result<Json<Refusals>, Problem> {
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
        let refusals = found.map(|refusal| RefusalView::of(&refusal, false)).collect();
        Ok(Json(Refusals { refusals }))
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
struct RefusalPath {
    /// The refusal's `X-Request-Id`.
    id: String,
}

async fn show(
    Extension(status): Extension<Arc<Status>>,
    Path(RefusalPath { id }): Path<RefusalPath>,
) -> Result<Json<RefusalView>, Problem> {
    let refusals = &status.traffic.refusals;
    let detail = match refusals.find(&id) {
        Ok((refusal, is_repeat)) => return Ok(Json(RefusalView::of(&refusal, is_repeat))),
        Err(Missing::NoId) => "that is not the id of a refusal; copy its X-Request-Id".to_owned(),
        Err(Missing::TooOld) => "that refusal is too old: later ones took its place".to_owned(),
        Err(Missing::OtherInstance) => format!(
            "that id is from another instance, or from before a restart; this one's start with {}",
            refusals.instance
        ),
    };
    Err(Problem::new(StatusCode::NOT_FOUND, detail))
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Refusal")]
struct RefusalView {
    id: String,
    at: Rfc3339,
    /// For a shadow refusal, what it would have been.
    status: u16,
    cause: Cause,
    method: String,
    path: String,
    user: Option<String>,
    #[schemars(with = "DerivationSchema")]
    client: Derivation,
    /// Those that refused come first.
    checks: Vec<Checked>,
    /// In seconds.
    retry_after: Option<u64>,
    /// How many later refusals were folded into this record.
    repeats: u64,
    last_at: Rfc3339,
    /// The id that was asked for is one of those repeats, and the details are the first refusal's.
    is_repeat: bool,
}

impl RefusalView {
    fn of(refusal: &Refusal, is_repeat: bool) -> Self {
        Self {
            id: refusal.id.clone(),
            at: rfc_3339(refusal.at),
            status: refusal.cause.status().as_u16(),
            cause: refusal.cause,
            method: refusal.method.clone(),
            path: refusal.path.clone(),
            user: refusal.user.as_deref().map(str::to_owned),
            client: refusal.client.clone(),
            checks: refusal.checks.clone(),
            retry_after: refusal.retry_after,
            repeats: refusal.repeats.load(Relaxed),
            last_at: rfc_3339(refusal.last_at.load(Relaxed)),
            is_repeat,
        }
    }
}
