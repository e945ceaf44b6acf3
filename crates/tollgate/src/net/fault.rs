//! The ways in which an exchange ends with an error of the gateway's own.

use std::borrow::Cow;

use http::StatusCode;
use tollgate_core::{BadRequest, Peer};

use crate::telemetry::TrafficEvent;

pub enum Fault {
    /// The request is not well-formed HTTP, or asks for what a gateway does not do.
    Framing(StatusCode, &'static str),
    Uncountable(BadRequest),

    /// A call to the decision listener is wrong, whatever the request that it describes.
    Call(StatusCode, &'static str),
    Json(serde_json::Error),
    Untrusted(Peer),

    /// The client has too many requests under way, or too many bodies are being held.
    Busy,
    Origin(anyhow::Error),
    /// What took too long, for the log.
    OriginTimeout(&'static str),
}

impl Fault {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Framing(status, _) | Self::Call(status, _) => *status,
            Self::Uncountable(why) => why.status(),
            Self::Json(_) => StatusCode::BAD_REQUEST,
            Self::Untrusted(_) => StatusCode::FORBIDDEN,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Self::Origin(_) => StatusCode::BAD_GATEWAY,
            Self::OriginTimeout(_) => StatusCode::GATEWAY_TIMEOUT,
        }
    }

    /// For the client, who learns nothing about the origin.
    pub fn message(&self) -> Cow<'static, str> {
        match self {
            Self::Framing(_, why) | Self::Call(_, why) => (*why).into(),
            Self::Uncountable(why) => why.to_string().into(),
            Self::Json(why) => format!("The call is not valid: {why}.").into(),
            Self::Untrusted(_) => "The rate limiter does not trust this caller.".into(),
            Self::Busy => "Too many requests are in progress. Try again shortly.".into(),
            Self::Origin(_) => "The service is not reachable.".into(),
            Self::OriginTimeout(_) => "The service did not answer in time.".into(),
        }
    }

    pub fn event(&self) -> TrafficEvent {
        match self {
            Self::Origin(_) => TrafficEvent::OriginFailed,
            Self::OriginTimeout(_) => TrafficEvent::OriginTimedOut,
            _ => TrafficEvent::Invalid,
        }
    }
}

impl From<BadRequest> for Fault {
    fn from(why: BadRequest) -> Self {
        Self::Uncountable(why)
    }
}
