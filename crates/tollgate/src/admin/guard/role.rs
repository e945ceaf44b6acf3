use schemars::JsonSchema;
use serde::Serialize;

/// What a token can do.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    ReadOnly,
    // No answer names it, since the origin's token cannot use `/v1/session`.
    #[schemars(skip)]
    Origin,
}
