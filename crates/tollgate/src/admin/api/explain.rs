//! `/v1/explain`.

use axum::{Json, extract::State};
use http::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_core::OwnedRequest;
use tollgate_limiter::{Explained, Limiter};

use super::{blocking::blocking, extract::Body, route::Route};
use crate::admin::{problem::Problem, wire::schemas::ExplanationSchema};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("explain", Method::POST, "/v1/explain", explain)
            .summary("Say what would become of a request; it spends nothing")
            .success("What `tollgate explain --json` prints."),
    ]
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ExplainRequest {
    method: String,
    /// A path or a whole URL.
    target: String,
    /// Each is written as `Name: value`.
    #[serde(default)]
    headers: Vec<String>,
    /// The address that the connection comes from, or `unix`.
    peer: Option<String>,
    /// A user's id, which stands in for a credential.
    user: Option<String>,
    body: Option<String>,
}

impl ExplainRequest {
    fn parse(&self) -> Result<OwnedRequest, Problem> {
        let mut request =
            OwnedRequest::new(&self.method, &self.target).map_err(Problem::invalid)?;
        if let Some(peer) = given(&self.peer) {
            request.set_peer(peer).map_err(Problem::invalid)?;
        }
        for line in self.headers.iter().filter(|line| !line.trim().is_empty()) {
            request.add_header_line(line).map_err(Problem::invalid)?;
        }
        given(&self.body).into_iter().for_each(|body| request.set_body(body));
        Ok(request)
    }
}

/// A form sends the fields that were left empty too.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

#[derive(Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
struct ExplainResponse(#[schemars(with = "ExplanationSchema")] Explained);

async fn explain(
    State(limiter): State<Limiter>,
    Body(body): Body<ExplainRequest>,
) -> Result<Json<ExplainResponse>, Problem> {
    blocking(move || {
        let explained = limiter.engine().explain(&body.parse()?.request(), given(&body.user));
        Ok(Json(ExplainResponse(explained)))
    })
    .await
}
