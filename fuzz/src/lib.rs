//! What the targets share.

pub mod state;

use http::HeaderValue;
use tollgate_core::{
    BadRequest, OwnedRequest, Policy, Request,
    rules::{Key, RuleMatch},
    time::Millis,
};

pub const NOW: Millis = 1_800_000_000_000;

pub fn policy(text: &str) -> Policy {
    Policy::parse("fuzz.toml", text, &()).unwrap_or_else(|why| panic!("{why:#}"))
}

/// Runs `work`, which must never hold more than `most` bytes on the heap.
pub fn within<T>(most: usize, work: impl FnOnce() -> T) -> T {
    let mut result = None;
    let held = allocation_counter::measure(|| result = Some(work())).bytes_max;
    assert!(held <= most as u64, "{held} bytes were held, and the bound is {most}");
    result.expect("it ran")
}

/// What stands before the first `separator`, and what follows it.
pub fn split<'a>(bytes: &'a [u8], separator: &[u8]) -> (&'a [u8], &'a [u8]) {
    match bytes.windows(separator.len()).position(|window| window == separator) {
        Some(at) => (&bytes[..at], &bytes[at + separator.len()..]),
        None => (bytes, &[]),
    }
}

/// Reads one `Name: value` a line, and leaves out those that no server would accept.
pub fn headers(lines: &[u8]) -> http::HeaderMap {
    let header = |line| {
        let (name, value) = split(line, b":");
        let value = HeaderValue::from_bytes(value.trim_ascii()).ok()?;
        Some((http::HeaderName::from_bytes(name).ok()?, value))
    };
    lines.split(|byte| *byte == b'\n').filter_map(header).collect()
}

/// Reads `METHOD TARGET`, headers, a blank line and a body.
pub fn request(bytes: &[u8]) -> Option<OwnedRequest> {
    let (head, body) = split(bytes, b"\n\n");
    let (first, lines) = split(head, b"\n");
    let (method, target) = str::from_utf8(first).ok()?.split_once(' ')?;
    let bare = OwnedRequest::new(method, target).ok()?;
    Some(OwnedRequest { headers: headers(lines), body: body.into(), ..bare })
}

pub fn post(target: &str, content_type: &str, body: impl Into<Vec<u8>>) -> OwnedRequest {
    let mut request = OwnedRequest::new("POST", target).expect("a target");
    request.add_header("content-type", content_type).expect("a header");
    OwnedRequest { body: body.into(), ..request }
}

pub fn encoded(value: &[u8]) -> String {
    form_urlencoded::byte_serialize(value).collect()
}

/// Matches an anonymous request, and checks what holds for every rule match.
pub fn match_rules(policy: &Policy, request: &Request) -> Result<RuleMatch, BadRequest> {
    let client = policy.clients().identify(request.peer, request.headers);
    let matched = policy.match_rules(request, client, None)?;
    for (index, check) in matched.checks.iter().enumerate() {
        let is_repeated = matched.checks[..index].iter().any(|other| other.has_same_counter(check));
        assert!(!is_repeated, "charged twice: {check:?}");
        assert_is_safe(&check.key, policy.rules()[check.rule].key.len());
    }
    Ok(matched)
}

/// A key goes into Redis and the logs, and a comma stands between its parts.
pub fn assert_is_safe(key: &Key, parts: usize) {
    let text = key.to_string();
    assert_eq!(text.split(',').count(), parts, "{text:?}");
    for part in text.split(',') {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.@%=#".contains(&byte);
        let is_network = part.parse::<tollgate_limiter::IpNet>().is_ok();
        assert!(is_network || part.bytes().all(is_plain) && part.len() <= 200, "{text:?}");
    }
}

/// Nothing in it can drive a terminal or start a line in a log.
pub fn assert_is_text(shown: &str) {
    assert!(!shown.contains(char::is_control), "a control character in {shown:?}");
}
