//! A request as every way in presents it.

use std::net::IpAddr;

use http::{HeaderMap, Method, StatusCode, Uri, header, request::Parts};

/// The other end of the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Peer {
    Ip(IpAddr),
    Unix,
}

#[derive(Clone, Copy, Debug)]
pub struct Request<'a> {
    pub method: &'a Method,
    pub uri: &'a Uri,
    pub headers: &'a HeaderMap,
    pub peer: Peer,
    /// As much of the body as [`RuleSet::body_use`](crate::rules::RuleSet::body_use) asked for.
    pub body: &'a [u8],
    /// A body follows the head. Under HTTP/2, no header need say so.
    pub has_body: bool,
}

impl<'a> Request<'a> {
    pub fn new(parts: &'a Parts, peer: Peer) -> Self {
        let Parts { method, uri, headers, .. } = parts;
        Self { method, uri, headers, peer, body: &[], has_body: false }
    }

    pub fn query(&self) -> &'a [u8] {
        self.uri.query().unwrap_or_default().as_bytes()
    }

    /// The host and port. A target's own authority wins over `Host` (RFC 9112 §3.2.2).
    pub fn authority(&self) -> Option<&'a [u8]> {
        match self.uri.authority() {
            Some(authority) => Some(authority.as_str().as_bytes()),
            None => self.headers.get(header::HOST).map(|host| host.as_bytes()),
        }
    }
}

/// A request that no honest client sends, and that could not be counted faithfully.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadRequest {
    #[error("The path contains a NUL byte.")]
    NulInPath,
    #[error(
        "The path goes through a PHP script and contains dot segments or an encoded question mark."
    )]
    AmbiguousScriptPath,
    #[error("The request repeats a parameter or header with too many different values.")]
    TooManyInterpretations,
    #[error("The request repeats the header that carries its credential.")]
    RepeatedCredential,
    #[error("The form has a `{0}` field that cannot be honoured. Put it in the query string.")]
    RoutingField(&'static str),
    #[error("The form's Content-Type or part headers are ambiguous or too long.")]
    AmbiguousForm,
    #[error("A batch must be JSON with a `requests` list, each entry with one `path`.")]
    UnreadableBatch,
    #[error("The batch is larger than 4 MiB or has more than 100 entries.")]
    BatchTooLarge,
    #[error("Batches cannot be counted here. Send the requests one by one.")]
    UnseenBatch,
    #[error("The body of this request can be at most 1 MiB.")]
    BodyTooLarge,
    #[error("The body of this request must be uncompressed, and in UTF-8.")]
    EncodedBody,
    #[error("The body is not valid JSON.")]
    UnreadableJson,
    #[error("A name in the request contains a tag, an entity or a percent-encoded byte.")]
    MarkupInField,
    #[error("The request's body stopped arriving.")]
    SlowBody,
    #[error("The request's body is malformed or incomplete.")]
    BrokenBody,
}

impl BadRequest {
    pub fn status(self) -> StatusCode {
        match self {
            Self::BatchTooLarge | Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Self::EncodedBody => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}
