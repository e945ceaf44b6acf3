//! The 429 response and its headers, as an OpenAPI 3.1 document of components.

use serde_json::{Map, Value, json};
use tollgate_core::{
    explain::{PublicLimits, SampleResponse},
    response::BodyStyle,
};

use super::{
    headers,
    wording::{Wording, say},
};

pub fn document(
    published: &PublicLimits,
    refusal: &SampleResponse,
    words: &Wording,
) -> anyhow::Result<Value> {
    let (mut described, mut references) = (Map::new(), Map::new());
    for header in headers::of(published) {
        let sent = &refusal.headers[&header.name.to_ascii_lowercase()];
        let (schema, example) = if header.is_number {
            (json!({ "type": "integer", "minimum": 0 }), json!(sent.parse::<u64>()?))
        } else {
            (json!({ "type": "string" }), json!(sent))
        };
        let description = say!(words, header.meaning);
        described.insert(
            header.name.into(),
            json!({ "description": description, "schema": schema, "example": example }),
        );
        let reference = format!("#/components/headers/{}", header.name);
        references.insert(header.name.into(), json!({ "$ref": reference }));
    }
    let example: Value = serde_json::from_str(refusal.body.as_deref().unwrap_or_default())?;
    Ok(json!({
        "openapi": "3.1.0",
        "info": { "title": say!(words, "title"), "version": "1" },
        "components": {
            "headers": described,
            "schemas": { "RateLimitError": body_schema(published.body_style, words) },
            "responses": { "TooManyRequests": {
                "description": say!(words, "response_description"),
                "headers": references,
                "content": { &refusal.headers["content-type"]: {
                    "schema": { "$ref": "#/components/schemas/RateLimitError" },
                    "example": example,
                } },
            } },
        },
    }))
}

/// The wait and the tier are optional: a request that no wait would let through gets neither.
fn body_schema(style: BodyStyle, words: &Wording) -> Value {
    let string = json!({ "type": "string" });
    let status = json!({ "type": "integer", "const": 429 });
    let message = json!({ "type": "string", "description": say!(words, "field_message") });
    let tier = json!({ "type": "string", "description": say!(words, "field_tier") });
    let wait = json!({ "type": "integer", "minimum": 1, "description": say!(words, "field_wait") });
    match style {
        BodyStyle::Problem => object(
            &["type", "title", "status", "detail"],
            json!({
                "type": { "type": "string", "format": "uri" },
                "title": string,
                "status": status,
                "detail": message,
                "violated-policies": { "type": "array", "items": tier },
                "retry_after": wait,
            }),
        ),
        BodyStyle::Spring => object(
            &["timestamp", "status", "error", "message", "path"],
            json!({
                "timestamp": { "type": "string", "format": "date-time" },
                "status": status,
                "error": string,
                "message": message,
                "path": string,
            }),
        ),
        BodyStyle::WordPress => object(
            &["code", "message", "data"],
            json!({
                "code": { "type": "string", "const": "too_many_requests" },
                "message": message,
                "data": object(
                    &["status"],
                    json!({ "status": status, "retry_after": wait, "tier": tier }),
                ),
            }),
        ),
    }
}

fn object(required: &[&str], properties: Value) -> Value {
    json!({ "type": "object", "required": required, "properties": properties })
}
