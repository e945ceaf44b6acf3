//! Reading one line of an access log. Any bytes give an [`Entry`] or a [`Skip`].

mod fields;
mod json;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod time;

use std::borrow::Cow;

use smallvec::SmallVec;
use tollgate_core::{Peer, identity::parse_address, time::Millis};

pub use self::template::Template;
use self::time::LocalTimes;

/// A field, with the log's escapes undone.
pub type Text<'a> = Cow<'a, [u8]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Common or combined, as nginx, Apache and Traefik write them.
    Common,
    Template,
    Caddy,
    Traefik,
    Alb,
}

impl Format {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Common => "common or combined",
            Self::Template => "log_format",
            Self::Caddy => "Caddy",
            Self::Traefik => "Traefik",
            Self::Alb => "AWS ALB",
        }
    }
}

/// Why a line is no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    UnknownFormat,
    NoRequest,
    NoAddress,
    NoTime,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub format: Format,
    /// The Unix time of the request's arrival, as nearly as the log tells it.
    pub time: Millis,
    pub peer: Peer,
    pub method: Text<'a>,
    /// As in the request line: a path with its query, or a URL.
    pub target: Text<'a>,
    pub status: Option<u16>,
    pub user: Option<User<'a>>,
    /// The request's headers that were logged.
    pub headers: SmallVec<(Text<'a>, Text<'a>), 4>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum User<'a> {
    /// The server or the origin checked a credential.
    Verified(Text<'a>),
    /// Possibly just what the client wrote, as nginx's `$remote_user` is.
    Claimed(Text<'a>),
}

/// It remembers the last time that it read, which changes no result.
#[derive(Clone, Debug, Default)]
pub struct Parser {
    template: Option<Template>,
    times: LocalTimes,
}

impl Parser {
    /// Without a template, each line may be in any of the built-in formats.
    pub fn new(template: Option<Template>) -> Self {
        Self { template, times: LocalTimes::default() }
    }

    /// `line` has no line ending.
    pub fn parse<'a>(&mut self, line: &'a [u8]) -> Result<Entry<'a>, Skip> {
        match &self.template {
            Some(template) => template.read(line, &mut self.times),
            None if line.starts_with(b"{") => json::read(line),
            None if text::is_alb(line) => text::alb(line),
            None => text::common(line, &mut self.times),
        }
    }
}

impl<'a> Entry<'a> {
    #[inline(always)]
    fn new(
        format: Format,
        time: Option<Millis>,
        peer: &[u8],
        (method, target): (Text<'a>, Text<'a>),
    ) -> Result<Self, Skip> {
        let time = time.filter(|time| time::PLAUSIBLE.contains(time)).ok_or(Skip::NoTime)?;
        let peer = match parse_address(peer) {
            Some(address) => Peer::Ip(address),
            None if peer.starts_with(b"unix:") || peer == b"@" => Peer::Unix,
            None => return Err(Skip::NoAddress),
        };
        let is_method = method.first().is_some_and(u8::is_ascii_alphabetic);
        if !is_method || target.is_empty() {
            return Err(Skip::NoRequest);
        }
        Ok(Self {
            format,
            time,
            peer,
            method,
            target,
            status: None,
            user: None,
            headers: SmallVec::new(),
        })
    }

    #[inline(always)]
    fn add_header(&mut self, name: impl Into<Text<'a>>, value: Text<'a>) {
        if let Some(value) = fields::given(value) {
            self.headers.push((name.into(), value));
        }
    }
}
