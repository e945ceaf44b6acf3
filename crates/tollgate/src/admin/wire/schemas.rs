//! The schemas of types that serialize themselves in code that knows nothing of OpenAPI.
//!
//! `remote` makes the compiler hold each enum to its original. An acceptance test holds each struct
//! to real answers, field for field.

#![expect(dead_code, reason = "only their schemas are used")]

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use tollgate_core::rules::Mode;
use tollgate_limiter::{CaseStatus, MailState};

#[derive(Serialize, JsonSchema)]
#[serde(remote = "Mode", rename_all = "snake_case")]
#[schemars(rename = "Mode")]
pub enum ModeSchema {
    Enforce,
    Shadow,
    Off,
}

#[derive(Serialize, JsonSchema)]
#[serde(remote = "CaseStatus", rename_all = "snake_case")]
#[schemars(rename = "CaseStatus")]
pub enum CaseStatusSchema {
    Open,
    Dismissed,
    Suspended,
    Reinstated,
}

#[derive(Serialize, JsonSchema)]
#[serde(remote = "MailState", rename_all = "snake_case")]
#[schemars(rename = "MailState")]
pub enum MailStateSchema {
    Queued,
    Retrying,
    Rejected,
    Sent,
    NoContact,
    NotConfigured,
    NotEnforced,
    Expired,
}

/// How the client's address was found.
#[derive(JsonSchema)]
#[schemars(rename = "Derivation")]
pub struct DerivationSchema {
    /// It is null for a Unix-socket peer that forwarded no address.
    address: Option<String>,
    /// What it is counted under: the address, or its IPv6 prefix.
    key: String,
    steps: Vec<AddressStepSchema>,
}

#[derive(JsonSchema)]
#[schemars(rename = "AddressStep")]
struct AddressStepSchema {
    /// `peer`, or a header's name.
    source: String,
    value: String,
    meaning: String,
}

#[derive(JsonSchema)]
#[schemars(rename = "Explanation")]
pub struct ExplanationSchema {
    client: DerivationSchema,
    user: Option<String>,
    readings: Vec<ReadingSchema>,
    charges: Vec<ChargeSchema>,
    /// What becomes of the request, in a sentence.
    outcome: String,
    /// How many such requests pass in a row, if there is an end to that.
    admitted: Option<u32>,
    /// The first request's quota headers, or the gateway's own answer to it.
    first: SampleResponseSchema,
    /// The answer to the request after those that are admitted.
    refusal: Option<SampleResponseSchema>,
    /// What outranks the explanation or is missing from it, such as a ban.
    notes: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(rename = "Reading")]
struct ReadingSchema {
    method: String,
    path: String,
    /// It is null unless a rule has a `host`.
    host: Option<String>,
    /// How the origin could come to read the request so.
    origin: String,
    rules: Vec<RuleMatchSchema>,
}

#[derive(JsonSchema)]
#[schemars(rename = "RuleMatch")]
struct RuleMatchSchema {
    rule: String,
    applies: bool,
    /// One of its patterns has this path.
    has_path: bool,
    why: String,
}

#[derive(JsonSchema)]
#[schemars(rename = "Charge")]
struct ChargeSchema {
    rule: String,
    key: String,
    cost: u32,
    /// Each tier and its rate, or a cap on requests in flight.
    limits: Vec<[String; 2]>,
    /// Whatever is not the default, such as an algorithm or shadow mode.
    options: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(rename = "SampleResponse")]
struct SampleResponseSchema {
    /// It is null when the origin answers.
    status: Option<u16>,
    headers: BTreeMap<String, String>,
    body: Option<String>,
}
