//! `/v1/site`: all that the origin's own token can do.

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    extract::{
        Query, State,
        rejection::{JsonRejection, QueryRejection},
    },
    middleware,
    routing::get,
};
use serde::{Deserialize, Serialize};
use serde_json::{Number, Value, json};
use tollgate_core::{algorithms::Rate, time::SECOND};
use tollgate_limiter::{Attribution, Limiter};

use super::{
    Problem,
    api::{blocking, wrong_method},
    guard::{
        Guard, Role, {self},
    },
};

const ORIGIN: Attribution = Attribution { by: "site", reason: "set by the origin" };

pub fn router(limiter: Limiter, token: &str) -> Router {
    let guard = Guard::new([(token, Role::Site)], limiter.clock());
    Router::new()
        .route("/v1/site/tiers", get(written_tiers).put(replace_tiers))
        .route("/v1/site/suspended", get(suspended))
        .method_not_allowed_fallback(wrong_method)
        .route_layer(middleware::from_fn_with_state(guard, guard::demand_token))
        .with_state(limiter)
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tiers {
    tiers: BTreeMap<String, Tier>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Tier {
    limit: i64,
    /// In seconds.
    window: Number,
}

impl From<Rate> for Tier {
    fn from(Rate { amount, window }: Rate) -> Self {
        let window = match window % SECOND {
            0 => (window / SECOND).into(),
            _ => Number::from_f64(window as f64 / SECOND as f64).expect("finite"),
        };
        Self { limit: amount.into(), window }
    }
}

impl Tier {
    /// Within the bounds of a rate in the policy.
    fn rate(&self) -> Result<Rate, String> {
        let window = (self.window.as_f64().unwrap_or_default() * SECOND as f64).round();
        format!("{}/{window}ms", self.limit).parse()
    }
}

/// As the file has them, so that a filter is never applied to its own result.
async fn written_tiers(State(limiter): State<Limiter>) -> Json<Tiers> {
    let policy = limiter.written_policy();
    let tiers = policy.tiers().map(|(_, name, limit)| (name.to_owned(), limit.rate().into()));
    Json(Tiers { tiers: tiers.collect() })
}

async fn replace_tiers(
    State(limiter): State<Limiter>,
    body: Result<Json<Tiers>, JsonRejection>,
) -> Result<Json<Tiers>, Problem> {
    let rate = |(name, tier): (String, Tier)| match tier.rate() {
        Ok(rate) => Ok((name, rate)),
        Err(why) => Err(Problem::invalid(format!("`{name}`: {}", why.replace('\n', "; ")))),
    };
    let rates = body?.0.tiers.into_iter().map(rate).collect::<Result<_, _>>()?;
    blocking(move || {
        limiter.set_site_tiers(rates, ORIGIN)?;
        let tiers = limiter.site_tiers().into_iter().map(|(name, rate)| (name, rate.into()));
        Ok(Json(Tiers { tiers: tiers.collect() }))
    })
    .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Among {
    user: Option<String>,
}

async fn suspended(
    State(limiter): State<Limiter>,
    query: Result<Query<Among>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    let users = match query?.0.user {
        Some(user) => Vec::from_iter(limiter.is_suspended(&user).then_some(user)),
        None => {
            let all = move || limiter.accounts(None, usize::MAX, |one| one.suspension.is_some());
            blocking(all).await.iter().map(|account| account.id.to_string()).collect()
        }
    };
    Ok(Json(json!({ "suspended": users })))
}
