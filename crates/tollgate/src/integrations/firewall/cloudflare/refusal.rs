//! What Cloudflare means when it says no.

use std::{fmt, time::Duration};

use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tollgate_core::printable;

/// The longest window of any of Cloudflare's limits.
const LONGEST_PAUSE: Duration = Duration::from_secs(12 * 3600);
const LONGEST_QUOTE: usize = 200;

#[derive(Debug)]
pub struct ApiError {
    pub status: StatusCode,
    detail: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, envelope: &Value, token: &str) -> Self {
        let error = &envelope["errors"][0];
        let detail = error["message"].as_str().map(|text| quote(text, token));
        let code = error["code"].as_u64().map(|code| format!(" (code {code})"));
        Self { status, detail: detail.map(|text| text + &code.unwrap_or_default()) }
    }

    fn advice(&self) -> Option<&'static str> {
        match self.status.as_u16() {
            400 => Some("check `token`, `account_id` and `list_id`, and that it is a list of IPs"),
            401 | 403 => Some(
                "check that `token` is valid, and has the permission \
                 Account Filter Lists: Edit on `account_id`",
            ),
            404 => Some("check `account_id`, and that `list_id` is the list's id, not its name"),
            _ => None,
        }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the API answered {}", self.status)?;
        self.detail.iter().try_for_each(|detail| write!(f, ": {detail}"))?;
        self.advice().iter().try_for_each(|advice| write!(f, "; {advice}"))
    }
}

impl std::error::Error for ApiError {}

/// The API's words, made fit for the log and `/readyz`.
pub fn quote(text: &str, token: &str) -> String {
    printable(&text.replace(token, "…")).chars().take(LONGEST_QUOTE).collect()
}

pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    tollgate_client::retry_after(headers).map(|pause| pause.min(LONGEST_PAUSE))
}
