//! `/v1/overview`.

use std::sync::Arc;

use axum::{
    Extension, Json,
    extract::{Query, rejection::QueryRejection},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_core::time::{MINUTE, Millis, seconds};

use super::blocking;
use crate::{
    admin::{
        Problem, Status, health,
        trends::{Chart, Ranking},
        wire::{ClientKind, rfc_3339},
    },
    telemetry::Sender,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    minutes: Option<u64>,
}

pub async fn show(
    Extension(status): Extension<Arc<Status>>,
    query: Result<Query<Span>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    match query?.minutes.unwrap_or(5) {
        minutes @ (5 | 15 | 60) => {
            Ok(Json(blocking(move || overview(&status, minutes * MINUTE)).await))
        }
        _ => Err(Problem::invalid("`minutes` is 5, 15 or 60")),
    }
}

fn overview(status: &Status, period: Millis) -> Value {
    let mut trends = status.trends.lock();
    trends.catch_up(status);
    let Chart { start, step, total, rules } = trends.history.chart(period);
    let Ranking { busiest, most_refused, is_estimated } = trends.leaders.ranking(start);
    drop(trends);

    let [busiest, most_refused] = [busiest, most_refused].map(|list| {
        Value::from_iter(list.into_iter().map(|(sender, tally)| {
            let (client, kind) = match sender {
                Sender::Address(key) => (key.to_string(), ClientKind::Address),
                Sender::User(id) => (id.to_string(), ClientKind::User),
            };
            json!({ "client": client, "kind": kind, "requests": tally.requests, "refused": tally.refused })
        }))
    });
    let rules = rules.into_iter().map(|(rule, [allowed, refused, shadow])| {
        json!({ "rule": &*rule, "allowed": allowed, "refused": refused, "shadow_refused": shadow })
    });
    let [allowed, refused, shadow, blocked] = total;
    let (limiter, engine) = (&status.limiter, status.limiter.engine());
    let clients = (0..engine.policy().rules().len()).map(|rule| engine.table_usage(rule).clients);
    json!({
        "instance": {
            "id": status.traffic.refusals.instance,
            "version": env!("CARGO_PKG_VERSION"),
            "started": rfc_3339(status.started),
            "mode": engine.policy().mode(),
            "shared": limiter.store_status().is_some(),
        },
        "start": rfc_3339(start),
        "step_seconds": seconds(step),
        "total": {
            "allowed": allowed, "refused": refused, "shadow_refused": shadow, "blocked": blocked,
        },
        "rules": Value::from_iter(rules),
        "busiest": busiest,
        "most_refused": most_refused,
        "estimated": is_estimated,
        "health": health::of(status),
        "counts": {
            "bans": limiter.ban_count(),
            "open_cases": status.open_cases(),
            "suspended_accounts": limiter.suspended_accounts().len(),
            "clients": clients.sum::<usize>(),
        },
    })
}
