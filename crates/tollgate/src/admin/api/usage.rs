//! `/v1/usage` and `/v1/raises`.

use std::collections::BTreeMap;

use axum::{
    Json,
    extract::{
        Path, Query, State,
        rejection::{JsonRejection, PathRejection, QueryRejection},
    },
};
use serde::Deserialize;
use tollgate_core::{algorithms::Rate, rules::Rule, time::Period};
use tollgate_limiter::{ClientId, Limiter};

use super::{attribution, blocking, id::Id, target::Target};
use crate::admin::{
    Problem,
    wire::{
        ClientKind, {self},
    },
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Showing {
    id: Option<String>,
    kind: Option<ClientKind>,
}

pub async fn show(
    State(limiter): State<Limiter>,
    path: Result<Path<String>, PathRejection>,
    query: Result<Query<Showing>, QueryRejection>,
) -> Result<Json<wire::Usage>, Problem> {
    let Query(Showing { id, kind }) = query?;
    let client = identify(&limiter, Id::of(path?, id)?.0, kind)?;
    Ok(report(&limiter, client).await)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resetting {
    id: Option<String>,
    kind: Option<ClientKind>,
    reason: Option<String>,
    by: Option<String>,
}

pub async fn reset(
    State(limiter): State<Limiter>,
    path: Result<Path<String>, PathRejection>,
    query: Result<Query<Resetting>, QueryRejection>,
) -> Result<Json<wire::Usage>, Problem> {
    let Query(Resetting { id, kind, reason, by }) = query?;
    let Id(text) = Id::of(path?, id)?;
    // A mistyped address would pass for a user, whose reset succeeds and frees nobody.
    let kind = kind.or_else(|| is_meant_as_address(&limiter, &text).then_some(ClientKind::Address));
    let client = identify(&limiter, text, kind)?;
    // One name for a whole IPv6 prefix, so that the audit trail can be searched for it.
    let subject = match &client {
        ClientId::Address(address) => {
            ClientId::Address(limiter.engine().policy().clients().network(*address).addr())
        }
        user => user.clone(),
    };
    // A task of its own, so that a caller who hangs up cannot leave it half done.
    let resetter = limiter.clone();
    tokio::spawn(async move { resetter.reset(subject, attribution(&by, &reason)).await })
        .await
        .expect("a reset does not panic")?;
    Ok(report(&limiter, client).await)
}

fn is_meant_as_address(limiter: &Limiter, text: &str) -> bool {
    let looks_like_one = text.matches(['.', ':']).count() >= 3
        && text.chars().all(|c| c.is_ascii_hexdigit() || ".:/[] ".contains(c));
    looks_like_one || !limiter.engine().policy().rules().iter().any(Rule::is_per_account)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Raising {
    limits: BTreeMap<String, Option<Rate>>,
    #[serde(rename = "for")]
    lasting: Option<Period>,
    reason: Option<String>,
    by: Option<String>,
}

pub async fn raise(
    State(limiter): State<Limiter>,
    Id(text): Id,
    body: Result<Json<Raising>, JsonRejection>,
) -> Result<Json<wire::Usage>, Problem> {
    let ClientId::Address(address) = identify(&limiter, text, None)? else {
        return Err(Problem::invalid(
            "that is not an address; raise a user with `tollgate account set` or /v1/accounts",
        ));
    };
    let (Raising { limits, lasting, reason, by }, raiser) = (body?.0, limiter.clone());
    let limits = limits.into_iter().collect();
    blocking(move || raiser.raise(address, limits, lasting, attribution(&by, &reason))).await?;
    Ok(report(&limiter, ClientId::Address(address)).await)
}

/// What reads as an address is one, unless `kind` says otherwise.
pub fn identify(
    limiter: &Limiter,
    text: String,
    kind: Option<ClientKind>,
) -> Result<ClientId, Problem> {
    let engine = limiter.engine();
    let clients = &engine.policy().clients();
    match (kind, Target::read(&text, clients)) {
        (Some(ClientKind::User), _) | (None, Err(_)) => Ok(ClientId::User(text)),
        (_, Err(problem)) => Err(problem),
        (_, Ok(target)) if target.is_one_client(clients) => {
            Ok(ClientId::Address(target.address.unwrap_or(target.network.addr())))
        }
        _ => {
            Err(Problem::invalid(format!("{text} is not what one counter counts: name an address")))
        }
    }
}

async fn report(limiter: &Limiter, client: ClientId) -> Json<wire::Usage> {
    let usage = limiter.usage(&client).await;
    let account = match &client {
        ClientId::User(id) => limiter.account(id),
        ClientId::Address(_) => None,
    };
    let (client, kind, ban) = match client {
        ClientId::Address(address) => {
            let network = limiter.engine().policy().clients().network(address);
            (wire::name(network), ClientKind::Address, limiter.ban_on(address))
        }
        ClientId::User(id) => (id, ClientKind::User, None),
    };
    Json(wire::Usage {
        client,
        kind,
        tiers: usage.tiers.into_iter().map(Into::into).collect(),
        unlisted_rules: usage.unlisted_rules,
        strikes: usage.strikes,
        ban: ban.map(Into::into),
        suspension: account.and_then(|account| wire::Suspension::of(&account, limiter)),
        local_view: usage.is_local_view,
    })
}
