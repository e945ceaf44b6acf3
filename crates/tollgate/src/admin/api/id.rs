//! The path's id, or the query's in place of a `-`: URL parsers drop the segments `.` and `..`.

use axum::extract::{FromRequestParts, Path, Query};
use http::request::Parts;
use serde::Deserialize;
use tollgate_limiter::Limiter;

use crate::admin::Problem;

pub struct Id(pub String);

impl Id {
    /// For a route that has other parameters too.
    pub fn of(Path(segment): Path<String>, in_query: Option<String>) -> Result<Self, Problem> {
        match in_query {
            None => Ok(Self(segment)),
            Some(id) if segment == "-" => Ok(Self(id)),
            Some(_) => Err(Problem::invalid("with the parameter `id`, the path's id must be `-`")),
        }
    }
}

impl FromRequestParts<Limiter> for Id {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, limiter: &Limiter) -> Result<Self, Problem> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Naming {
            id: Option<String>,
        }
        let path = Path::from_request_parts(parts, limiter).await?;
        Self::of(path, Query::<Naming>::try_from_uri(&parts.uri)?.0.id)
    }
}
