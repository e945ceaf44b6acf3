//! Lines in a given nginx `log_format`.

use std::str::FromStr;

use memchr::{memchr, memmem};
use tollgate_core::{InvalidValue, redact::closing_quote};

use super::{
    Entry, Format, Skip, Text, User,
    fields::{given, request_line, status, unescaped},
    time::{self, LOCAL_LENGTH, LocalTimes},
};

#[derive(Clone, Debug)]
pub struct Template {
    lead: Vec<u8>,
    /// Each variable, and the text that follows it.
    parts: Vec<(Variable, Vec<u8>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Variable {
    Address,
    LocalTime,
    IsoTime,
    Seconds,
    Duration,
    Request,
    Method,
    Target,
    Path,
    Query,
    Status,
    Host,
    ServerName,
    ClaimedUser,
    VouchedUser,
    Header(Vec<u8>),
    Unused,
}

impl Variable {
    fn named(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "remote_addr" => Self::Address,
            "time_local" => Self::LocalTime,
            "time_iso8601" => Self::IsoTime,
            "msec" => Self::Seconds,
            "request_time" => Self::Duration,
            "request" => Self::Request,
            "request_method" => Self::Method,
            "request_uri" => Self::Target,
            "uri" | "document_uri" => Self::Path,
            "args" | "query_string" => Self::Query,
            "status" => Self::Status,
            "host" | "http_host" => Self::Host,
            "server_name" => Self::ServerName,
            "remote_user" => Self::ClaimedUser,
            "upstream_http_x_tollgate_user" => Self::VouchedUser,
            name => name
                .strip_prefix("http_")
                .map_or(Self::Unused, |header| Self::Header(header.replace('_', "-").into())),
        }
    }

    /// The length of its value at the start of `rest`, given the text that follows it.
    fn length(&self, rest: &[u8], next: &[u8]) -> Option<usize> {
        let from = match (self, next) {
            (Self::LocalTime, _) => return Some(LOCAL_LENGTH),
            (Self::IsoTime, _) => "2026-01-01T00:00:00+00:00".len().min(rest.len()),
            (_, [b'"', ..]) => return Some(closing_quote(rest).0),
            (Self::Host | Self::ServerName, []) => {
                return Some(memchr(b'/', rest).unwrap_or(rest.len()));
            }
            (Self::Request, [b' ', ..]) => memmem::find(rest, b" HTTP/").map_or(0, |at| at + 1),
            _ => 0,
        };
        if next.is_empty() {
            return Some(rest.len());
        }
        // Lists of addresses and upstreams have spaces in them, beside a comma or a colon.
        let is_in_list = |at: usize| {
            next == b" "
                && matches!(self, Self::Header(_) | Self::Unused)
                && (rest[..at].ends_with(b",")
                    || rest[..at].ends_with(b" :")
                    || rest[at..].starts_with(b" : "))
        };
        let starts = memchr::memchr_iter(next[0], &rest[from..]).map(|at| from + at);
        starts.into_iter().find(|at| rest[*at..].starts_with(next) && !is_in_list(*at))
    }
}

impl FromStr for Template {
    type Err = InvalidValue;

    /// Takes the format alone, or the whole `log_format` directive.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let format = if text.starts_with("log_format") { quoted_parts(text) } else { text.into() };
        let format = format.trim().replace("$uri$is_args$args", "$request_uri");
        let mut pieces = format.split('$');
        let lead = pieces.next().unwrap_or_default().into();
        let mut parts: Vec<(Variable, Vec<u8>)> = Vec::new();
        for piece in pieces {
            let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
            let (name, next) =
                piece.strip_prefix('{').and_then(|braced| braced.split_once('}')).unwrap_or_else(
                    || piece.split_at(piece.find(|c| !is_in_name(c)).unwrap_or(piece.len())),
                );
            let variable = Variable::named(name);
            match (parts.last().filter(|(_, between)| between.is_empty()), &variable) {
                (None, _)
                | (
                    Some((Variable::Host | Variable::ServerName, _)),
                    Variable::Target | Variable::Path,
                ) => {}
                (Some((Variable::Unused, _)), Variable::Unused) => drop(parts.pop()),
                _ => {
                    return Err(InvalidValue::new(format!(
                        "nothing separates ${name} from the variable before it"
                    )));
                }
            }
            parts.push((variable, next.into()));
        }
        let has = |any: &[Variable]| parts.iter().any(|(variable, _)| any.contains(variable));
        let has_target = has(&[Variable::Method]) && has(&[Variable::Target, Variable::Path]);
        if !has(&[Variable::Address]) {
            Err(InvalidValue::new("it needs $remote_addr, where the client's address stands"))
        } else if !has(&[Variable::LocalTime, Variable::IsoTime, Variable::Seconds]) {
            Err(InvalidValue::new("it needs $time_local, $time_iso8601 or $msec"))
        } else if !has(&[Variable::Request]) && !has_target {
            Err(InvalidValue::new("it needs $request, or $request_method and $request_uri"))
        } else {
            Ok(Self { lead, parts })
        }
    }
}

/// Joins the strings of a directive, as nginx does.
fn quoted_parts(directive: &str) -> String {
    let (mut joined, mut quote, mut chars) = (String::new(), None, directive.chars());
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (None, '#') => drop(chars.find(|c| *c == '\n')),
            (None, ';') => break,
            (None, _) => {}
            (Some(open), _) if c == open => quote = None,
            (Some(_), '\\') => joined.extend(chars.next().map(|c| if c == 't' { '\t' } else { c })),
            (Some(_), _) => joined.push(c),
        }
    }
    joined
}

#[derive(Default)]
struct LineValues<'a> {
    address: Text<'a>,
    time: Option<u64>,
    precise_time: Option<u64>,
    duration: Option<u64>,
    method: Text<'a>,
    target: Text<'a>,
    path: Text<'a>,
    query: Option<Text<'a>>,
    status: Option<u16>,
    host: Option<Text<'a>>,
    server_name: Option<Text<'a>>,
    claimed: Option<Text<'a>>,
    vouched: Option<Text<'a>>,
}

impl Template {
    pub(super) fn read<'a>(
        &self,
        line: &'a [u8],
        times: &mut LocalTimes,
    ) -> Result<Entry<'a>, Skip> {
        let mut rest = line.strip_prefix(&self.lead[..]).ok_or(Skip::UnknownFormat)?;
        let (mut found, mut headers) = (LineValues::default(), Vec::new());
        for (index, (variable, next)) in self.parts.iter().enumerate() {
            let split = variable.length(rest, next).and_then(|end| rest.split_at_checked(end));
            let split =
                split.and_then(|(value, after)| Some((value, after.strip_prefix(&next[..])?)));
            // An empty last value leaves a space, which was trimmed from the line.
            let is_trimmed = || index + 2 == self.parts.len() && self.parts[index + 1].1.is_empty();
            let trimmed = || Some((rest.strip_suffix(next.trim_ascii_end())?, &[][..]));
            let value;
            (value, rest) =
                split.or_else(|| trimmed().filter(|_| is_trimmed())).ok_or(Skip::UnknownFormat)?;
            match variable {
                Variable::Address => found.address = value.into(),
                Variable::LocalTime => found.time = times.read(value),
                Variable::IsoTime => found.time = time::iso(value),
                Variable::Seconds => found.precise_time = time::seconds(value),
                Variable::Duration => found.duration = time::seconds(value),
                Variable::Request => (found.method, found.target) = request_line(unescaped(value)),
                Variable::Method => found.method = value.into(),
                Variable::Target => found.target = unescaped(value),
                Variable::Path => found.path = unescaped(value),
                Variable::Query => found.query = given(unescaped(value)),
                Variable::Status => found.status = status(value),
                Variable::Host => found.host = found.host.or(given(unescaped(value))),
                Variable::ServerName => found.server_name = given(unescaped(value)),
                Variable::ClaimedUser => found.claimed = given(unescaped(value)),
                Variable::VouchedUser => found.vouched = given(unescaped(value)),
                Variable::Header(name) => headers.push((name.clone(), unescaped(value))),
                Variable::Unused => {}
            }
        }
        if !rest.is_empty() {
            return Err(Skip::UnknownFormat);
        }
        let mut entry = found.into_entry()?;
        headers.into_iter().for_each(|(name, value)| entry.add_header(name, value));
        Ok(entry)
    }
}

impl<'a> LineValues<'a> {
    fn into_entry(self) -> Result<Entry<'a>, Skip> {
        // nginx logs the time at which it finished.
        let duration = self.duration.unwrap_or_default();
        let time = match self.precise_time {
            Some(end) => Some(end.saturating_sub(duration)),
            None => self.time.map(|end| end.saturating_sub(duration - duration % 1000)),
        };
        let target = match self.query {
            _ if !self.target.is_empty() => self.target,
            Some(query) => [&self.path[..], b"?", &query[..]].concat().into(),
            None => self.path,
        };
        let mut entry = Entry::new(Format::Template, time, &self.address, (self.method, target))?;
        entry.status = self.status;
        entry.user = self.vouched.map(User::Verified).or(self.claimed.map(User::Claimed));
        // A server's first name need not be the one that was asked for, and `_` is no name at all.
        let server_name = self.server_name.filter(|name| name[..] != *b"_");
        entry.add_header(b"host", self.host.or(server_name).unwrap_or_default());
        Ok(entry)
    }
}
