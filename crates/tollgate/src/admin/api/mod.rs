//! `/v1`: the routes, and what their handlers share.

mod accounts;
mod audit;
mod bans;
mod cases;
mod cursor;
mod grounds;
mod id;
mod openapi;
mod overview;
mod policy;
mod refusals;
mod session;
mod target;
mod usage;

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::{DefaultBodyLimit, State},
    middleware,
    response::Response,
    routing::{MethodRouter, any, delete, get, post},
};
use http::{HeaderValue, Method, StatusCode, Uri};
use tollgate_limiter::{Attribution, Limiter};

use self::grounds::Grounds;
use super::{
    Problem, Status,
    access::Tokens,
    guard::{
        Guard, Role, {self},
    },
};

/// Room for the longest list of the longest addresses.
const MAX_BODY: usize = 8 * 1024 * 1024;
const DEFAULT_PAGE: usize = 100;
pub const LARGEST_PAGE: usize = 1000;
/// On the answer to a change that other instances may not have yet, because the store is down.
pub const UNSHARED: &str = "x-tollgate-unshared";

fn routes() -> Vec<(&'static str, MethodRouter<Limiter>)> {
    vec![
        ("/v1/bans", get(bans::list).post(bans::add)),
        // A wildcard, so that a range's slash need not be escaped.
        ("/v1/bans/{*address}", delete(bans::lift)),
        ("/v1/usage/{*client}", get(usage::show).delete(usage::reset)),
        ("/v1/raises/{*address}", post(usage::raise)),
        ("/v1/accounts", get(accounts::list)),
        ("/v1/accounts/{id}", get(accounts::show).post(accounts::set)),
        ("/v1/accounts/{id}/suspend", post(accounts::suspend)),
        ("/v1/accounts/{id}/reinstate", post(accounts::reinstate)),
        ("/v1/cases", get(cases::list)),
        ("/v1/cases/{id}", get(cases::show)),
        ("/v1/cases/{id}/notes", post(cases::add_note)),
        ("/v1/cases/{id}/dismiss", post(cases::dismiss)),
        ("/v1/audit", get(audit::list)),
        ("/v1/session", get(session::show).post(session::open).delete(session::close)),
        ("/v1/overview", get(overview::show)),
        ("/v1/refusals", get(refusals::list)),
        ("/v1/refusals/{id}", get(refusals::show)),
        ("/v1/policy", get(policy::show)),
        ("/v1/explain", post(policy::explain)),
        ("/v1/openapi.json", get(openapi::show)),
    ]
}

async fn mark_unshared(
    State(limiter): State<Limiter>,
    method: Method,
    target: Uri,
    mut response: Response,
) -> Response {
    let is_change = guard::is_change(&method, &target) && response.status().is_success();
    if is_change && limiter.store_status().is_some_and(|store| store.problem.is_some()) {
        response.headers_mut().insert(UNSHARED, HeaderValue::from_static("true"));
    }
    response
}

pub fn router(status: Arc<Status>, tokens: &Tokens) -> Router {
    let limiter = status.limiter.clone();
    let read_only = tokens.read_only.as_deref().map(|token| (token, Role::ReadOnly));
    let guard =
        Guard::new(read_only.into_iter().chain([(&*tokens.admin, Role::Admin)]), limiter.clock());
    let known =
        routes().into_iter().fold(Router::new(), |router, (path, route)| router.route(path, route));
    known
        .layer(middleware::map_response_with_state(limiter.clone(), mark_unshared))
        .method_not_allowed_fallback(wrong_method)
        .route("/v1", any(no_such_route))
        .route("/v1/", any(no_such_route))
        .route("/v1/{*rest}", any(no_such_route))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .layer((Extension(status), Extension(guard.clone())))
        .route_layer(middleware::from_fn_with_state(guard, guard::demand_token))
        .with_state(limiter)
}

async fn no_such_route() -> Problem {
    let paths =
        routes().iter().map(|(path, _)| path.replace('*', "")).collect::<Vec<_>>().join(", ");
    Problem::new(StatusCode::NOT_FOUND, format!("there is no such route; the routes are {paths}"))
}

pub(super) async fn wrong_method(method: Method, uri: Uri) -> Problem {
    Problem::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
}

fn attribution<'a>(by: &'a Option<String>, reason: &'a Option<String>) -> Attribution<'a> {
    Attribution {
        by: by.as_deref().filter(|name| !name.is_empty()).unwrap_or("admin"),
        reason: reason.as_deref().unwrap_or_default(),
    }
}

fn page_size(limit: Option<usize>) -> Result<usize, Problem> {
    match limit.unwrap_or(DEFAULT_PAGE) {
        size @ 1..=LARGEST_PAGE => Ok(size),
        _ => Err(Problem::invalid(format!("`limit` is from 1 to {LARGEST_PAGE}"))),
    }
}

/// Cuts `items` to a page, and returns its last item if there were more.
fn cut_to_page<T>(items: &mut Vec<T>, size: usize) -> Option<&T> {
    let has_more = items.len() > size;
    items.truncate(size);
    items.last().filter(|_| has_more)
}

/// For work that waits on the disk, which must not hold up health checks and reloads.
pub(super) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("a handler does not panic")
}
