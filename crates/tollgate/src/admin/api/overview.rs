//! `/v1/overview`.

use std::sync::Arc;

use axum::{Extension, Json};
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_core::{
    rules::Mode,
    time::{MINUTE, Millis, seconds},
};

use super::{blocking::blocking, extract::Query, route::Route};
use crate::{
    admin::{
        health::{self, ComponentHealth},
        problem::Problem,
        status::Status,
        trends::{Chart, Ranking, RequestCounts},
        wire::{ClientKind, Rfc3339, rfc_3339, schemas::ModeSchema},
    },
    telemetry::Requester,
};

const DEFAULT_MINUTES: u64 = 5;
const MINUTES: [u64; 3] = [DEFAULT_MINUTES, 15, 60];

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("showOverview", Method::GET, "/v1/overview", show)
            .summary("Read this instance's traffic and health")
            .success("The overview."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct OverviewQuery {
    /// The length of the period.
    #[schemars(extend("enum" = MINUTES, "default" = DEFAULT_MINUTES))]
    minutes: Option<u64>,
}

#[derive(Serialize, JsonSchema)]
struct Overview {
    instance: Instance,
    start: Rfc3339,
    step_seconds: u64,
    total: TotalTraffic,
    /// The busiest rules, busiest first.
    rules: Vec<RuleTraffic>,
    busiest: Vec<TopClient>,
    most_refused: Vec<TopClient>,
    /// The two lists of clients come from samples.
    estimated: bool,
    health: Vec<ComponentHealth>,
    counts: OverviewCounts,
}

#[derive(Serialize, JsonSchema)]
struct Instance {
    id: String,
    version: &'static str,
    started: Rfc3339,
    #[schemars(with = "ModeSchema")]
    mode: Mode,
    /// It counts in a store that other instances share.
    shared: bool,
}

/// Each series has one count for each step, oldest first.
#[derive(Serialize, JsonSchema)]
struct TotalTraffic {
    allowed: Vec<u64>,
    refused: Vec<u64>,
    shadow_refused: Vec<u64>,
    /// Requests from banned addresses and suspended accounts.
    blocked: Vec<u64>,
}

/// Each series has one count for each step, oldest first.
#[derive(Serialize, JsonSchema)]
struct RuleTraffic {
    rule: String,
    allowed: Vec<u64>,
    refused: Vec<u64>,
    shadow_refused: Vec<u64>,
}

#[derive(Serialize, JsonSchema)]
struct TopClient {
    client: String,
    kind: ClientKind,
    requests: u64,
    refused: u64,
}

#[derive(Serialize, JsonSchema)]
struct OverviewCounts {
    bans: usize,
    open_cases: usize,
    suspended_accounts: usize,
    clients: usize,
}

async fn show(
    Extension(status): Extension<Arc<Status>>,
    Query(query): Query<OverviewQuery>,
) -> Result<Json<Overview>, Problem> {
    let minutes = query.minutes.unwrap_or(DEFAULT_MINUTES);
    if !MINUTES.contains(&minutes) {
        return Err(Problem::invalid("`minutes` is 5, 15 or 60"));
    }
    Ok(Json(blocking(move || overview(&status, minutes * MINUTE)).await))
}

fn overview(status: &Status, period: Millis) -> Overview {
    let trends = status.current_trends();
    let Chart { start, step, total, rules } = trends.history.chart(period);
    let Ranking { busiest, most_refused, is_estimated } = trends.top_clients.ranking(start);
    drop(trends);

    let rules = rules.into_iter().map(|(rule, [allowed, refused, shadow_refused])| RuleTraffic {
        rule: rule.to_string(),
        allowed,
        refused,
        shadow_refused,
    });
    let [allowed, refused, shadow_refused, blocked] = total;
    let (limiter, engine) = (&status.limiter, status.limiter.engine());
    let clients = (0..engine.policy().rules().len()).map(|rule| engine.table_usage(rule).clients);
    Overview {
        instance: Instance {
            id: status.traffic.refusals.instance.clone(),
            version: env!("CARGO_PKG_VERSION"),
            started: rfc_3339(status.started),
            mode: engine.policy().mode(),
            shared: limiter.store_status().is_some(),
        },
        start: rfc_3339(start),
        step_seconds: seconds(step),
        total: TotalTraffic { allowed, refused, shadow_refused, blocked },
        rules: rules.collect(),
        busiest: busiest.into_iter().map(top_client).collect(),
        most_refused: most_refused.into_iter().map(top_client).collect(),
        estimated: is_estimated,
        health: health::of(status),
        counts: OverviewCounts {
            bans: limiter.ban_list().count(),
            open_cases: status.open_cases(),
            suspended_accounts: limiter.suspended_accounts().len(),
            clients: clients.sum(),
        },
    }
}

fn top_client(
    (requester, RequestCounts { requests, refused }): (Requester, RequestCounts),
) -> TopClient {
    let (client, kind) = match requester {
        Requester::Address(key) => (key.to_string(), ClientKind::Address),
        Requester::User(id) => (id.to_string(), ClientKind::User),
    };
    TopClient { client, kind, requests, refused }
}
