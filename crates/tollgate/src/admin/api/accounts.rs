//! `/v1/accounts`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{
        Query, State,
        rejection::{JsonRejection, QueryRejection},
    },
};
use serde::Deserialize;
use tollgate_core::{algorithms::Rate, time::Period};
use tollgate_limiter::{Account, AccountUpdate, ChangeError, Details, Limiter};

use super::{Grounds, attribution, blocking, cut_to_page, id::Id, page_size};
use crate::admin::{Problem, wire};

type Answer = Result<Json<wire::Account>, Problem>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    suspended: Option<bool>,
    cursor: Option<String>,
    limit: Option<usize>,
}

pub async fn list(
    State(limiter): State<Limiter>,
    query: Result<Query<Listing>, QueryRejection>,
) -> Result<Json<wire::Accounts>, Problem> {
    let Query(Listing { suspended, cursor, limit }) = query?;
    let size = page_size(limit)?;
    let mut page = limiter.accounts(cursor.as_deref(), size + 1, |account| {
        suspended.is_none_or(|wanted| wanted == account.suspension.is_some())
    });
    let next_cursor = cut_to_page(&mut page, size).map(|last| last.id.clone());
    let accounts = page.iter().map(|account| wire::Account::of(account, &limiter)).collect();
    Ok(Json(wire::Accounts { accounts, next_cursor }))
}

pub async fn show(State(limiter): State<Limiter>, Id(id): Id) -> Json<wire::Account> {
    let account = limiter.account(&id).unwrap_or_else(|| Account::new(&id).into());
    Json(wire::Account::of(&account, &limiter))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Update {
    contact: Option<String>,
    language: Option<String>,
    declared_use: Option<String>,
    hourly_peak: Option<u32>,
    limits: Option<BTreeMap<String, Option<Rate>>>,
    #[serde(rename = "for")]
    lasting: Option<Period>,
    reason: Option<String>,
    by: Option<String>,
}

pub async fn set(
    State(limiter): State<Limiter>,
    Id(id): Id,
    body: Result<Json<Update>, JsonRejection>,
) -> Answer {
    let Update { contact, language, declared_use, hourly_peak, limits, lasting, reason, by } =
        body?.0;
    let update = AccountUpdate {
        details: Details { contact, language, declared_use, hourly_peak },
        limits: limits.into_iter().flatten().collect(),
        lasting,
    };
    change(limiter, move |limiter| limiter.set_account(&id, update, attribution(&by, &reason)))
        .await
}

pub async fn suspend(State(limiter): State<Limiter>, Id(id): Id, grounds: Grounds) -> Answer {
    change(limiter, move |limiter| limiter.suspend(&id, grounds.attribution())).await
}

pub async fn reinstate(State(limiter): State<Limiter>, Id(id): Id, grounds: Grounds) -> Answer {
    change(limiter, move |limiter| limiter.reinstate(&id, grounds.attribution())).await
}

async fn change(
    limiter: Limiter,
    make: impl FnOnce(&Limiter) -> Result<Arc<Account>, ChangeError> + Send + 'static,
) -> Answer {
    blocking(move || Ok(Json(wire::Account::of(&*make(&limiter)?, &limiter)))).await
}
