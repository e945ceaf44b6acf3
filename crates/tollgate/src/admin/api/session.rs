//! `/v1/session`.

use std::sync::Arc;

use axum::{Extension, Json, extract::State, response::NoContent};
use http::{Method, StatusCode};
use schemars::JsonSchema;
use serde::Serialize;
use tollgate_core::identity::digest;
use tollgate_limiter::Limiter;

use super::route::Route;
use crate::admin::{
    access::random_secret,
    guard::{Guard, Role, TokenHolder},
    problem::Problem,
    wire::{Rfc3339, rfc_3339},
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("showRole", Method::GET, "/v1/session", show)
            .summary("Say what the token can do")
            .success("Its role."),
        Route::new("signIn", Method::POST, "/v1/session", open)
            .summary("Trade the admin token or the read-only token for a session token")
            .success("A session of 12 hours on this instance."),
        Route::new("signOut", Method::DELETE, "/v1/session", close)
            .summary("End the session")
            .success("It has ended."),
    ]
}

#[derive(Serialize, JsonSchema)]
struct Session {
    token: String,
    role: Role,
    expires: Rfc3339,
}

async fn open(
    State(limiter): State<Limiter>,
    Extension(guard): Extension<Arc<Guard>>,
    Extension(TokenHolder { role, session }): Extension<TokenHolder>,
) -> Result<Json<Session>, Problem> {
    if session.is_some() {
        let why = "a session cannot open another: send the admin token or the read-only token";
        return Err(Problem::new(StatusCode::FORBIDDEN, why));
    }
    let token =
        random_secret().map_err(|why| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, why))?;
    let clock = limiter.clock();
    let until = guard.sessions.lock().open(digest(token.as_bytes()), role, clock.now());
    Ok(Json(Session { token, role, expires: rfc_3339(clock.unix_time(until)) }))
}

#[derive(Serialize, JsonSchema)]
struct TokenRole {
    role: Role,
}

async fn show(Extension(holder): Extension<TokenHolder>) -> Json<TokenRole> {
    Json(TokenRole { role: holder.role })
}

async fn close(
    Extension(guard): Extension<Arc<Guard>>,
    Extension(holder): Extension<TokenHolder>,
) -> NoContent {
    holder.session.iter().for_each(|session| guard.sessions.lock().close(session));
    NoContent
}
