//! What hyper lets through but a gateway must not: anything that the origin could read differently.

use http::{Method, StatusCode, Uri, Version, header, request::Parts};

use crate::net::Fault;

pub const NOT_A_PATH: &str = "The request target is not a path.";

#[inline]
pub fn is_target(method: &Method, uri: &Uri) -> bool {
    uri.path().starts_with('/') || method == Method::OPTIONS && uri == "*"
}

pub fn check(head: &Parts) -> Result<(), Fault> {
    let bad = |why| Err(Fault::Framing(StatusCode::BAD_REQUEST, why));
    if head.method == Method::CONNECT {
        return bad("CONNECT is not supported.");
    }
    if !is_target(&head.method, &head.uri) {
        return bad(NOT_A_PATH);
    }
    let authority = head.uri.authority().map(|authority| authority.as_str().as_bytes());
    let mut hosts = head.headers.get_all(header::HOST).iter().map(|host| host.as_bytes());
    let host = hosts.next();
    let is_missing = match head.version {
        Version::HTTP_10 => false,
        Version::HTTP_11 => host.is_none(),
        _ => host.or(authority).is_none(),
    };
    if is_missing || hosts.next().is_some() || !host.into_iter().chain(authority).all(is_host) {
        return bad("The request needs exactly one valid Host.");
    }
    let mut codings = head.headers.get_all(header::TRANSFER_ENCODING).iter();
    if codings.next().is_some_and(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked"))
        || codings.next().is_some()
    {
        return Err(Fault::Framing(
            StatusCode::NOT_IMPLEMENTED,
            "The only transfer coding supported is chunked.",
        ));
    }
    Ok(())
}

fn is_host(text: &[u8]) -> bool {
    !text.is_empty()
        && text.iter().all(|byte| {
            byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b':' | b'_' | b'[' | b']')
        })
}
