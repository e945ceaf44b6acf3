//! Who makes a change, and why.

use axum::{
    body::HttpBody,
    extract::{FromRequest, Request},
};
use schemars::JsonSchema;
use serde::Deserialize;
use tollgate_limiter::Attribution;

use super::{
    extract::Body,
    operation::{Describe, Operation},
};
use crate::admin::problem::Problem;

const DEFAULT_AUTHOR: &str = "admin";

/// Who makes the change, for the audit trail. It can have up to 1,000 bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline, extend("default" = DEFAULT_AUTHOR))]
pub struct Author(String);

/// Why the change is made, for the audit trail. It can have up to 1,000 bytes.
#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Reason(String);

pub fn attribution<'a>(by: &'a Option<Author>, reason: &'a Option<Reason>) -> Attribution<'a> {
    Attribution {
        by: by.as_ref().filter(|by| !by.0.is_empty()).map_or(DEFAULT_AUTHOR, |by| &by.0),
        reason: reason.as_ref().map_or("", |reason| &reason.0),
    }
}

/// All that some changes need to be told.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AuthorAndReason {
    reason: Option<Reason>,
    by: Option<Author>,
}

impl AuthorAndReason {
    pub fn attribution(&self) -> Attribution<'_> {
        attribution(&self.by, &self.reason)
    }
}

/// As a body, it can be left out.
impl<S: Send + Sync> FromRequest<S> for AuthorAndReason {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        if request.body().is_end_stream() {
            return Ok(Self::default());
        }
        Ok(Body::from_request(request, state).await?.0)
    }
}

impl Describe for AuthorAndReason {
    fn describe(operation: &mut Operation) {
        operation.body::<Self>(false);
    }
}
