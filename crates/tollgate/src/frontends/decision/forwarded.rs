//! Turning a proxy's call back into the request that the proxy received.

use http::{
    HeaderMap, HeaderName, HeaderValue,
    header::{self, Entry},
    request::Parts,
};
use tollgate_core::{
    Peer, Policy,
    identity::{X_FORWARDED_FOR, parse_address},
    rules::X_FORWARDED_HOST,
};

use super::{Fault, mistake};

static X_FORWARDED_METHOD: HeaderName = HeaderName::from_static("x-forwarded-method");
static X_FORWARDED_URI: HeaderName = HeaderName::from_static("x-forwarded-uri");

/// Takes the proxy's own peer off the end of `X-Forwarded-For`. The rest of the call's headers came
/// from that peer, and are believed only as far as it is.
pub fn take_peer(head: &mut Parts, caller: Peer) -> Result<Peer, Fault> {
    let Entry::Occupied(mut lines) = head.headers.entry(&X_FORWARDED_FOR) else {
        return Ok(caller);
    };
    let Some(line) = lines.iter().next_back().map(HeaderValue::as_bytes) else { return Ok(caller) };
    let comma = line.iter().rposition(|byte| *byte == b',');
    let peer = match line[comma.map_or(0, |comma| comma + 1)..].trim_ascii() {
        // As nginx and Caddy write a Unix socket.
        b"unix:" | b"@" => Peer::Unix,
        // Taking the caller for the peer would let a stranger's headers pass for a trusted proxy's.
        entry => Peer::Ip(parse_address(entry).ok_or_else(|| {
            mistake("X-Forwarded-For must end with the address of the proxy's peer.")
        })?),
    };
    let rest = comma.and_then(|comma| HeaderValue::from_bytes(&line[..comma]).ok());
    let earlier = lines.iter().count() - 1;
    let mut kept = lines.iter().take(earlier).cloned().chain(rest).collect::<Vec<_>>().into_iter();
    match kept.next() {
        Some(first) => {
            lines.insert(first);
            kept.for_each(|line| lines.append(line));
        }
        None => drop(lines.remove()),
    }
    Ok(peer)
}

/// Gives the method and the target, and puts the host in `Host`.
pub fn take_request_line(
    head: &mut Parts,
    policy: &Policy,
) -> Result<(HeaderValue, HeaderValue), Fault> {
    let target = take_sole(&mut head.headers, &X_FORWARDED_URI)
        .ok_or_else(|| mistake("The call must name one target, in X-Forwarded-Uri."))?;
    let method = take_sole(&mut head.headers, &X_FORWARDED_METHOD)
        .ok_or_else(|| mistake("The call must name one method, in X-Forwarded-Method."))?;
    match take_sole(&mut head.headers, &X_FORWARDED_HOST) {
        Some(host) if !host.as_bytes().contains(&b',') => {
            head.headers.insert(header::HOST, host);
        }
        _ if policy.has_host_rules() => {
            return Err(mistake("The call must name one host, in X-Forwarded-Host."));
        }
        _ => {}
    }
    Ok((method, target))
}

fn take_sole(headers: &mut HeaderMap, name: &HeaderName) -> Option<HeaderValue> {
    let Entry::Occupied(lines) = headers.entry(name) else { return None };
    let is_sole = lines.iter().nth(1).is_none();
    Some(lines.remove()).filter(|value| is_sole && !value.is_empty())
}
