//! Caddy's and Traefik's lines of JSON.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::value::RawValue;
use tollgate_core::{identity::parse_address, time::Millis};

use super::{Entry, Format, Skip, Text, User, fields, time};

pub(super) fn read(line: &[u8]) -> Result<Entry<'_>, Skip> {
    let Object::<Line>(line) = serde_json::from_slice(line).map_err(|_| Skip::UnknownFormat)?;
    let (format, time) = match (line.start, line.ts) {
        (Some(start), _) => (Format::Traefik, time::iso(&start)),
        // Caddy also logs the request beside an error, which would count it twice.
        (None, Some(end)) if line.is_access && !line.peer.is_empty() => {
            (Format::Caddy, caddy_time(end).map(|end| end.saturating_sub(line.duration)))
        }
        _ => return Err(Skip::UnknownFormat),
    };
    let mut entry = Entry::new(format, time, &line.peer, (line.method, line.target))?;
    entry.status = line.status;
    entry.user = line.user;
    let has_forwarded = line.headers.iter().any(|(name, _)| **name == *b"X-Forwarded-For");
    // Traefik puts the header's value there, even when it logs no headers.
    if !has_forwarded && parse_address(&line.client_host) != parse_address(&line.peer) {
        entry.add_header(b"x-forwarded-for", line.client_host);
    }
    for (name, value) in line.headers.into_iter().filter(|(_, value)| **value != *b"REDACTED") {
        entry.add_header(name, value);
    }
    Ok(entry)
}

/// In seconds, milliseconds or nanoseconds, or as a date.
fn caddy_time(raw: &RawValue) -> Option<Millis> {
    let Ok(number) = raw.get().parse::<f64>() else {
        return time::iso(raw.get().trim_matches('"').as_bytes());
    };
    let scaled = [1e3, 1.0, 1e-6].map(|scale| (number * scale) as Millis);
    scaled.into_iter().find(|time| time::PLAUSIBLE.contains(time))
}

#[derive(Default)]
struct Line<'a> {
    start: Option<Text<'a>>,
    ts: Option<&'a RawValue>,
    duration: Millis,
    is_access: bool,
    peer: Text<'a>,
    client_host: Text<'a>,
    method: Text<'a>,
    target: Text<'a>,
    status: Option<u16>,
    user: Option<User<'a>>,
    headers: Vec<(Text<'a>, Text<'a>)>,
}

/// Takes in an object's members one by one. Derived code would refuse names that are not UTF-8.
trait Members<'a>: Default {
    fn take<M: MapAccess<'a>>(&mut self, name: Text<'a>, map: &mut M) -> Result<(), M::Error>;
}

impl<'a> Members<'a> for Line<'a> {
    fn take<M: MapAccess<'a>>(&mut self, name: Text<'a>, map: &mut M) -> Result<(), M::Error> {
        let text = |map: &mut M| map.next_value().map(|Bytes(text)| text);
        match &*name {
            b"StartUTC" | b"StartLocal" => self.start = Some(text(map)?),
            b"ts" => self.ts = Some(map.next_value()?),
            b"duration" => {
                let seconds = map.next_value::<&RawValue>()?.get().parse::<f64>().ok();
                // A whole number is in another unit, which the line does not name.
                let seconds = seconds.filter(|seconds| seconds.fract() != 0.0);
                self.duration = seconds.map_or(0, |seconds| (seconds * 1e3) as Millis);
            }
            b"ClientAddr" | b"remote_ip" | b"remote_addr" => self.peer = text(map)?,
            b"ClientHost" => self.client_host = text(map)?,
            b"RequestMethod" | b"method" => self.method = text(map)?,
            b"RequestPath" | b"uri" => self.target = text(map)?,
            b"RequestHost" | b"host" => self.headers.push((b"host".into(), text(map)?)),
            b"DownstreamStatus" | b"status" => {
                self.status = fields::status(map.next_value::<&RawValue>()?.get().as_bytes());
            }
            b"logger" => self.is_access = text(map)?.starts_with(b"http.log.access"),
            b"ClientUsername" => self.user = fields::given(text(map)?).map(User::Claimed),
            b"user_id" => self.user = fields::given(text(map)?).map(User::Verified),
            b"request" => {
                let Object(Line { peer, method, target, headers, .. }) = map.next_value()?;
                (self.peer, self.method, self.target, self.headers) =
                    (peer, method, target, headers);
            }
            b"headers" => self.headers.extend(map.next_value::<Object<Headers>>()?.0.0),
            _ => match name {
                Text::Borrowed(name) if let Some(header) = name.strip_prefix(b"request_") => {
                    self.headers.push((header.into(), text(map)?));
                }
                _ => drop(map.next_value::<IgnoredAny>()?),
            },
        }
        Ok(())
    }
}

#[derive(Default)]
struct Headers<'a>(Vec<(Text<'a>, Text<'a>)>);

impl<'a> Members<'a> for Headers<'a> {
    fn take<M: MapAccess<'a>>(&mut self, name: Text<'a>, map: &mut M) -> Result<(), M::Error> {
        /// A long name is copied for each of its values.
        const MOST_VALUES: usize = 100;
        let values: Option<Vec<Bytes>> = map.next_value()?;
        let values = values.into_iter().flatten().take(MOST_VALUES);
        self.0.extend(values.map(|Bytes(value)| (name.clone(), value)));
        Ok(())
    }
}

struct Object<T>(T);

impl<'a, T: Members<'a>> Deserialize<'a> for Object<T> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(ObjectVisitor(PhantomData)).map(Self)
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'a, T: Members<'a>> Visitor<'a> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<T, M::Error> {
        let mut members = T::default();
        while let Some(Bytes(name)) = map.next_key()? {
            members.take(name, &mut map)?;
        }
        Ok(members)
    }
}

/// A string that need not be UTF-8.
struct Bytes<'a>(Text<'a>);

impl<'a> Deserialize<'a> for Bytes<'a> {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_bytes(BytesVisitor).map(Self)
    }
}

struct BytesVisitor;

impl<'a> Visitor<'a> for BytesVisitor {
    type Value = Text<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'a [u8]) -> Result<Text<'a>, E> {
        Ok(bytes.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'a>, E> {
        Ok(bytes.to_vec().into())
    }
}
