//! The admin listener: health, readiness, metrics and the API.

pub mod access;
mod api;
mod dashboard;
mod guard;
mod health;
mod metrics;
mod pollers;
mod problem;
pub mod signpost;
mod site;
mod slots;
mod status;
mod trends;
pub mod wire;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{Extension, Json, Router, extract::State, response::IntoResponse, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::{
    body::Incoming,
    service::{Service, service_fn},
};
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use serde_json::json;
use tollgate_core::Peer;

pub use self::{
    api::{LARGEST_PAGE, UNSHARED},
    problem::Problem,
    status::Status,
};
use crate::proxy::{Listener, Socket};

const MAX_CONNECTIONS: usize = 256;
/// Any more are closed after one answer, so that open dashboards leave room for health checks.
const MOST_KEPT_ALIVE: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(
    listener: Listener,
    status: Arc<Status>,
    tokens: access::Tokens,
) -> std::io::Result<()> {
    tokio::spawn(trends::follow(status.clone()));
    let api = api::router(status.clone(), &tokens)
        .merge(site::router(status.limiter.clone(), &tokens.site));
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .route("/metrics", get(exposition))
        .with_state(status)
        .merge(dashboard::router())
        .merge(api);
    let mut http = hyper::server::conn::http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
    let (listener, slots) = (listener.register()?, slots::Slots::new(MAX_CONNECTIONS));
    loop {
        let (socket, peer) = listener.accept().await;
        let Ok(socket) = Socket::accepted(socket, peer) else { continue };
        let slot = slots.take().await;
        let (routes, own_slot) = (TowerToHyperService::new(routes.clone()), slot.clone());
        let service = service_fn(move |mut request: http::Request<Incoming>| {
            request.extensions_mut().insert(peer);
            own_slot.clone().busy_with(routes.call(request))
        });
        http.keep_alive(MAX_CONNECTIONS - slots.free() <= MOST_KEPT_ALIVE);
        let connection = http.serve_connection(TokioIo::new(socket), service);
        tokio::spawn(slot.hold(connection));
    }
}

async fn readiness(
    State(status): State<Arc<Status>>,
    Extension(peer): Extension<Peer>,
) -> impl IntoResponse {
    status.pollers.lock().note(peer, status.limiter.clock().now());
    let store = status.limiter.store_status();
    let problem = store.as_ref().and_then(|store| store.problem.as_ref());
    let layers = status.layers.reports();
    // Still 200 without the store: it fails for every instance at once, and they can all serve.
    let (code, word) = match problem {
        _ if status.is_draining.load(Relaxed) => (StatusCode::SERVICE_UNAVAILABLE, "draining"),
        Some(_) => (StatusCode::OK, "degraded"),
        None if layers.iter().any(|layer| layer.problem.is_some()) => (StatusCode::OK, "degraded"),
        None => (StatusCode::OK, "ready"),
    };
    let mut report = match (&store, problem) {
        (None, _) => json!({ "status": word, "store": "memory" }),
        (_, None) => json!({ "status": word, "store": "up" }),
        (Some(store), Some(why)) => {
            let state = if store.slots_down > 0 { "partly down" } else { "down" };
            json!({ "status": word, "store": state, "reason": why })
        }
    };
    if let Some(eviction) = store.and_then(|store| store.eviction) {
        report["warning"] = eviction.into();
    }
    for layer in layers {
        report["ban_layers"][layer.name] = layer.problem.as_deref().unwrap_or("ok").into();
    }
    (code, Json(report))
}

async fn exposition(State(status): State<Arc<Status>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics::render(&status))
}
