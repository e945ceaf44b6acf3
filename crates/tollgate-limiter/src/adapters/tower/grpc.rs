//! gRPC's statuses, for the layer and for any other front end that carries calls.

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, CONTENT_TYPE},
};

/// The kind of gRPC that a message is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// gRPC over HTTP/2.
    Grpc,
    /// gRPC-Web.
    Web,
    /// gRPC-Web in base64.
    WebText,
}

impl Protocol {
    /// `None` for a message that is not gRPC.
    #[inline]
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let rest = headers.get(CONTENT_TYPE)?.as_bytes().strip_prefix(b"application/grpc")?;
        Some(match rest.strip_prefix(b"-web") {
            None => Self::Grpc,
            Some(rest) if rest.starts_with(b"-text") => Self::WebText,
            Some(_) => Self::Web,
        })
    }

    /// Turns a refusal or an error into a response with trailers only. The quota headers stay, as metadata.
    pub fn translate(self, response: &mut Response<Bytes>) {
        let status = std::mem::replace(response.status_mut(), StatusCode::OK);
        let code = match status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::PAYLOAD_TOO_LARGE => "8",
            StatusCode::UNAUTHORIZED => "16",
            StatusCode::FORBIDDEN => "7",
            StatusCode::REQUEST_TIMEOUT | StatusCode::GATEWAY_TIMEOUT => "4",
            StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE => "14",
            StatusCode::INTERNAL_SERVER_ERROR => "13",
            _ => "3",
        };
        let content_type = match self {
            Self::Grpc => "application/grpc",
            Self::Web => "application/grpc-web+proto",
            Self::WebText => "application/grpc-web-text+proto",
        };
        response.body_mut().clear();
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert("grpc-status", HeaderValue::from_static(code));
        let message = status.canonical_reason().unwrap_or_default();
        headers.insert("grpc-message", HeaderValue::from_static(message));
        if headers.contains_key(ACCESS_CONTROL_ALLOW_ORIGIN) {
            let names = HeaderValue::from_static("grpc-status, grpc-message");
            headers.append(ACCESS_CONTROL_EXPOSE_HEADERS, names);
        }
    }
}

/// The status that `refund_on` goes by. A call that fails at once is a 200 with its code in the head.
pub fn status(status: StatusCode, headers: &HeaderMap) -> StatusCode {
    let Some(code) = Protocol::of(headers).and_then(|_| headers.get("grpc-status")) else {
        return status;
    };
    match code.as_bytes() {
        b"0" => status,
        b"1" | b"3" | b"9" | b"11" => StatusCode::BAD_REQUEST,
        b"4" => StatusCode::GATEWAY_TIMEOUT,
        b"5" => StatusCode::NOT_FOUND,
        b"6" | b"10" => StatusCode::CONFLICT,
        b"7" => StatusCode::FORBIDDEN,
        b"8" => StatusCode::TOO_MANY_REQUESTS,
        b"12" => StatusCode::NOT_IMPLEMENTED,
        b"14" => StatusCode::SERVICE_UNAVAILABLE,
        b"16" => StatusCode::UNAUTHORIZED,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
