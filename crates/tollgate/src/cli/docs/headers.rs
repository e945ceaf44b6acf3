//! The headers of a refusal, for the page and for OpenAPI alike.

use tollgate_core::{explain::PublicLimits, response::HeaderStyle};

#[derive(Clone, Copy)]
pub struct Header {
    pub name: &'static str,
    /// The phrase that describes it.
    pub meaning: &'static str,
    pub is_number: bool,
}

const RETRY_AFTER: Header = number("Retry-After", "header_retry_after");
const LIMIT: Header = number("X-RateLimit-Limit", "header_limit");
const REMAINING: Header = number("X-RateLimit-Remaining", "header_remaining");
const RESET_IN: Header = number("X-RateLimit-Reset", "header_reset_in");
const RESET_AT: Header = number("X-RateLimit-Reset", "header_reset_at");
const IETF: [Header; 2] = [
    Header { name: "RateLimit", meaning: "header_ietf", is_number: false },
    Header { name: "RateLimit-Policy", meaning: "header_ietf_policy", is_number: false },
];

const fn number(name: &'static str, meaning: &'static str) -> Header {
    Header { name, meaning, is_number: true }
}

/// Those of the policy's styles, then `Retry-After`.
pub fn of(published: &PublicLimits) -> Vec<Header> {
    let styles = published.header_styles.iter().flat_map(|style| match style {
        HeaderStyle::Ietf => IETF.to_vec(),
        HeaderStyle::XRateLimit => vec![LIMIT, REMAINING, RESET_IN],
        HeaderStyle::XRateLimitEpoch => vec![LIMIT, REMAINING, RESET_AT],
    });
    styles.chain([RETRY_AFTER]).collect()
}
