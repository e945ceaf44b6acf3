//! An id that is given in the path, or in the query in place of a `-`.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::admin::problem::Problem;

/// Stands in for a `-` in the path. URL parsers drop the ids `.` and `..` from a path.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct IdParameter(String);

/// The query of a route that has no other parameter.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct IdQuery {
    pub id: Option<IdParameter>,
}

pub fn resolve_id(in_path: String, in_query: Option<IdParameter>) -> Result<String, Problem> {
    match in_query {
        None => Ok(in_path),
        Some(IdParameter(id)) if in_path == "-" => Ok(id),
        Some(_) => Err(Problem::invalid("with the parameter `id`, the path's id must be `-`")),
    }
}
