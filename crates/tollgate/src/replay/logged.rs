//! From a log's entry to a request that the engine can decide.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};
use http::{
    HeaderName, HeaderValue, Method, StatusCode,
    header::{self, ACCESS_CONTROL_REQUEST_METHOD, HOST, ORIGIN},
    uri::PathAndQuery,
};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use tollgate_core::{
    Peer, Policy,
    identity::UserId,
    time::{Millis, SECOND},
};

use super::formats::{Entry, Format, User};

/// Targets and header values are copied into blocks of this size, and not allocated one by one.
const BLOCK: usize = 16 * 1024;
const MOST_HEADERS: usize = 100;
const MOST_REMEMBERED_NAMES: usize = 64;
/// What some servers accept in a target, and `Uri` does not.
const ENCODED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
/// Headers that a decision depends on, besides those that a policy says it reads.
const ALSO_READ: [&str; 5] = [
    "cf-connecting-ip",
    "cf-connecting-ipv6",
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// A line of one of the logs.
#[derive(Clone, Copy)]
pub struct LinePosition {
    pub log: usize,
    pub line: u64,
}

pub struct LoggedRequest {
    pub time: Millis,
    pub position: LinePosition,
    pub peer: Peer,
    pub method: Method,
    pub target: PathAndQuery,
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub status: Option<StatusCode>,
    pub user: Option<UserId>,
}

impl LoggedRequest {
    /// The bytes that it keeps in memory besides its own.
    pub fn weight(&self) -> usize {
        let headers = self.headers.iter().map(|(_, value)| 80 + value.len());
        self.target.as_str().len()
            + headers.sum::<usize>()
            + self.user.as_deref().map_or(0, str::len)
    }
}

/// What the logs turned out to hold, in requests.
#[derive(Default)]
pub struct Contents {
    pub with_fractions: u64,
    pub with_host: u64,
    pub without_status: u64,
    pub already_refused: u64,
    pub unbelieved_users: u64,
    pub assumed_preflights: u64,
    /// The headers that were logged and are read.
    pub headers: Vec<HeaderName>,
}

pub struct Converter<'a> {
    policies: &'a [Policy],
    trusts_users: bool,
    knows_users: bool,
    /// Each spelling of a header's name, and the header if it matters.
    names: Vec<(Box<[u8]>, Option<HeaderName>)>,
    block: BytesMut,
    pub contents: Contents,
}

impl<'a> Converter<'a> {
    pub fn new(policies: &'a [Policy], trusts_users: bool) -> Self {
        Self {
            policies,
            trusts_users,
            knows_users: policies.iter().any(|policy| policy.auth().is_configured()),
            names: Vec::new(),
            block: BytesMut::new(),
            contents: Contents::default(),
        }
    }

    /// `None` if no server would take it for a request.
    #[inline]
    pub fn convert(&mut self, entry: &Entry, position: LinePosition) -> Option<LoggedRequest> {
        let method = Method::from_bytes(&entry.method).ok()?;
        let (host, target) = split_target(&entry.target, &method)?;
        let target = PathAndQuery::from_maybe_shared(self.keep(&target))
            .or_else(|_| percent_encode(&target, ENCODED).to_string().try_into())
            .ok()?;
        let status = entry.status.and_then(|code| StatusCode::from_u16(code).ok());

        let mut headers = Vec::new();
        if let Some(host) = host {
            self.add_header(&mut headers, b"host", host);
        }
        for (name, value) in &entry.headers {
            if host.is_none() || **name != *b"host" {
                self.add_header(&mut headers, name, value);
            }
        }
        // Only Caddy logs every header. Elsewhere, an OPTIONS that succeeded is a browser's.
        if method == Method::OPTIONS
            && entry.format != Format::Caddy
            && status.is_some_and(|status| status.is_success())
            && !headers.iter().any(|(name, _)| name == ACCESS_CONTROL_REQUEST_METHOD)
        {
            headers.push((ORIGIN, HeaderValue::from_static("null")));
            headers.push((ACCESS_CONTROL_REQUEST_METHOD, HeaderValue::from_static("GET")));
            self.contents.assumed_preflights += 1;
        }

        self.contents.with_fractions += u64::from(!entry.time.is_multiple_of(SECOND));
        self.contents.without_status += u64::from(status.is_none());
        self.contents.already_refused += u64::from(entry.status == Some(429));
        let user = entry.user.as_ref().and_then(|user| self.believed(user, entry.status));
        Some(LoggedRequest {
            time: entry.time,
            position,
            peer: entry.peer,
            method,
            target,
            headers,
            status,
            user,
        })
    }

    fn believed(&mut self, user: &User, status: Option<u16>) -> Option<UserId> {
        let name = match user {
            User::Verified(name) if self.knows_users || self.trusts_users => name,
            User::Claimed(_) if status == Some(401) => return None,
            User::Claimed(name) if self.trusts_users => name,
            _ => {
                self.contents.unbelieved_users += 1;
                return None;
            }
        };
        Some(String::from_utf8_lossy(name).into())
    }

    #[inline]
    fn add_header(
        &mut self,
        headers: &mut Vec<(HeaderName, HeaderValue)>,
        name: &[u8],
        value: &[u8],
    ) {
        let name = match self.names.iter().find(|(known, _)| **known == *name) {
            Some((_, header)) => header.clone(),
            None => self.learn(name),
        };
        if let Some(name) = name.filter(|_| headers.len() < MOST_HEADERS)
            && let Ok(value) = HeaderValue::from_maybe_shared(self.keep(value))
        {
            self.contents.with_host += u64::from(name == HOST);
            headers.push((name, value));
        }
    }

    fn learn(&mut self, spelling: &[u8]) -> Option<HeaderName> {
        let name = HeaderName::from_bytes(spelling).ok().filter(|name| self.matters(name));
        if self.names.len() < MOST_REMEMBERED_NAMES {
            self.names.push((spelling.into(), name.clone()));
        }
        if let Some(name) = name.as_ref().filter(|name| !self.contents.headers.contains(name)) {
            self.contents.headers.push(name.clone());
        }
        name
    }

    fn matters(&self, name: &HeaderName) -> bool {
        // These would describe a body that the log does not have.
        let is_of_body =
            [header::CONTENT_LENGTH, header::CONTENT_TYPE, header::CONTENT_ENCODING].contains(name);
        let is_read = self.policies.iter().any(|policy| policy.reads_header(name));
        !is_of_body && (is_read || ALSO_READ.contains(&name.as_str()))
    }

    #[inline]
    fn keep(&mut self, text: &[u8]) -> Bytes {
        if self.block.capacity() < text.len() {
            self.block = BytesMut::with_capacity(BLOCK.max(text.len()));
        }
        self.block.extend_from_slice(text);
        self.block.split().freeze()
    }
}

type HostAndPath<'a> = (Option<&'a [u8]>, Cow<'a, [u8]>);

#[inline]
fn split_target<'a>(target: &'a [u8], method: &Method) -> Option<HostAndPath<'a>> {
    if target.starts_with(b"/") || target == b"*" && method == Method::OPTIONS {
        return Some((None, target.into()));
    }
    let scheme = memchr::memmem::find(target, b"://")?;
    let rest = &target[scheme + 3..];
    let (authority, path) = rest.split_at(memchr::memchr2(b'/', b'?', rest).unwrap_or(rest.len()));
    let path = if path.starts_with(b"/") { path.into() } else { [b"/", path].concat().into() };
    Some((authority.rsplit(|byte| *byte == b'@').next(), path))
}
