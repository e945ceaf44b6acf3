//! `/v1/accounts`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Json,
    extract::{FromRequestParts, State},
};
use http::{Method, request::Parts};
use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_core::{algorithms::Rate, time::Period};
use tollgate_limiter::{Account, AccountUpdate, ChangeError, Details, Limiter};

use super::{
    attribution::{Author, AuthorAndReason, Reason, attribution},
    blocking::blocking,
    extract::{Body, Path, Query},
    id::{IdQuery, resolve_id},
    operation::{Describe, Operation},
    paging::{Cursor, PageSize, cut_to_page, page_size},
    route::{DISK_FAILED, Route, SAVED, WRONG_STATE},
};
use crate::admin::{
    problem::Problem,
    wire::{AccountView, Accounts, NextCursor},
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("listAccounts", Method::GET, "/v1/accounts", list)
            .summary("List the accounts that anything is recorded about, in the order of their ids")
            .success("A page of accounts."),
        Route::new("showAccount", Method::GET, "/v1/accounts/{id}", show)
            .summary("Read an account; any user has one")
            .success("The account."),
        Route::new("setAccount", Method::POST, "/v1/accounts/{id}", set)
            .summary("Make all the changes or none; a field that is absent or null stays as it is")
            .success(SAVED)
            .failures(&[WRONG_STATE, DISK_FAILED]),
        Route::new("suspendAccount", Method::POST, "/v1/accounts/{id}/suspend", suspend)
            .summary("Refuse an account, and queue the email to its contact")
            .success(SAVED)
            .failures(&[WRONG_STATE, DISK_FAILED]),
        Route::new("reinstateAccount", Method::POST, "/v1/accounts/{id}/reinstate", reinstate)
            .summary("End a suspension")
            .success(SAVED)
            .failures(&[WRONG_STATE, DISK_FAILED]),
    ]
}

type AccountResponse = Result<Json<AccountView>, Problem>;

#[derive(Deserialize, JsonSchema)]
struct AccountId {
    /// A user's id, percent-encoded; or `-`, with the id in the query.
    id: String,
}

impl FromRequestParts<Limiter> for AccountId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, limiter: &Limiter) -> Result<Self, Problem> {
        let Path(Self { id }) = Path::from_request_parts(parts, limiter).await?;
        let Query(IdQuery { id: in_query }) = Query::from_request_parts(parts, limiter).await?;
        Ok(Self { id: resolve_id(id, in_query)? })
    }
}

impl Describe for AccountId {
    fn describe(operation: &mut Operation) {
        Path::<Self>::describe(operation);
        Query::<IdQuery>::describe(operation);
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AccountsQuery {
    /// Only those that are suspended, or only those that are not.
    suspended: Option<bool>,
    cursor: Option<Cursor>,
    limit: Option<PageSize>,
}

async fn list(
    State(limiter): State<Limiter>,
    Query(AccountsQuery { suspended, cursor, limit }): Query<AccountsQuery>,
) -> Result<Json<Accounts>, Problem> {
    let (size, after) = (page_size(limit)?, cursor.map(|cursor| cursor.0));
    let mut page = limiter.accounts().list(after.as_deref(), size + 1, |account| {
        suspended.is_none_or(|wanted| wanted == account.suspension.is_some())
    });
    let next_cursor = cut_to_page(&mut page, size).map(|last| NextCursor(last.id.clone()));
    let accounts = page.iter().map(|account| AccountView::of(account, &limiter)).collect();
    Ok(Json(Accounts { accounts, next_cursor }))
}

async fn show(State(limiter): State<Limiter>, AccountId { id }: AccountId) -> Json<AccountView> {
    let account = limiter.accounts().get(&id).unwrap_or_else(|| Account::new(&id).into());
    Json(AccountView::of(&account, &limiter))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct AccountRequest {
    /// One email address. An empty text clears it.
    contact: Option<String>,
    /// `en` or `fr`. An empty text clears it.
    language: Option<String>,
    /// What the account uses the API for, in up to 1,000 bytes. An empty text clears it.
    declared_use: Option<String>,
    /// The most requests that it expects to make in an hour. 0 clears it.
    hourly_peak: Option<u32>,
    /// By tier, a rate such as `600/min`, or null to go back to the policy's.
    limits: Option<BTreeMap<String, Option<Rate>>>,
    /// How long those rates hold, such as `30d`. By default they hold for good.
    #[serde(rename = "for")]
    duration: Option<Period>,
    reason: Option<Reason>,
    by: Option<Author>,
}

async fn set(
    State(limiter): State<Limiter>,
    AccountId { id }: AccountId,
    Body(request): Body<AccountRequest>,
) -> AccountResponse {
    let AccountRequest { contact, language, declared_use, hourly_peak, reason, by, .. } = request;
    let update = AccountUpdate {
        details: Details { contact, language, declared_use, hourly_peak },
        limits: request.limits.into_iter().flatten().collect(),
        lasting: request.duration,
    };
    change(limiter, move |limiter| {
        limiter.accounts().update(&id, update, attribution(&by, &reason))
    })
    .await
}

async fn suspend(
    State(limiter): State<Limiter>,
    AccountId { id }: AccountId,
    body: AuthorAndReason,
) -> AccountResponse {
    change(limiter, move |limiter| limiter.accounts().suspend(&id, body.attribution())).await
}

async fn reinstate(
    State(limiter): State<Limiter>,
    AccountId { id }: AccountId,
    body: AuthorAndReason,
) -> AccountResponse {
    change(limiter, move |limiter| limiter.accounts().reinstate(&id, body.attribution())).await
}

async fn change(
    limiter: Limiter,
    make: impl FnOnce(&Limiter) -> Result<Arc<Account>, ChangeError> + Send + 'static,
) -> AccountResponse {
    blocking(move || Ok(Json(AccountView::of(&*make(&limiter)?, &limiter)))).await
}
