//! What `Cache-Control` says of a response.

use http::{HeaderMap, header};

/// Whether a shared cache is told that it may serve this response to other clients.
pub(crate) fn is_public(headers: &HeaderMap) -> bool {
    let lines = headers.get_all(header::CACHE_CONTROL).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).any(|directive| {
        let name = directive.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii();
        name.eq_ignore_ascii_case(b"public") || name.eq_ignore_ascii_case(b"s-maxage")
    })
}
