//! The common and combined formats, and that of AWS's load balancers.

use memchr::{memchr_iter, memrchr};
use tollgate_core::identity::parse_address;

use super::{
    Entry, Format, Skip, User,
    fields::{Fields, given, request_line, split_word, status, unescaped},
    time::{self, LOCAL_LENGTH, LocalTimes},
};

/// `[HOST] ADDRESS - USER [TIME] "REQUEST" STATUS BYTES ["REFERER" "AGENT"] [FORWARDED-FOR]`
pub(super) fn common<'a>(line: &'a [u8], times: &mut LocalTimes) -> Result<Entry<'a>, Skip> {
    // A client can put brackets in its user name, but no bare quote.
    let quote = memchr_iter(b'"', line).find(|at| line[..*at].ends_with(b"] "));
    let (head, rest) = line.split_at(quote.ok_or(Skip::UnknownFormat)?);
    let bracket = head.len().checked_sub(LOCAL_LENGTH + 3).filter(|at| head[*at] == b'[');
    let (names, time) = head.split_at(bracket.ok_or(Skip::UnknownFormat)?);

    let (first, after_first) = split_word(names);
    let (second, after_second) = split_word(after_first);
    let (host, peer, user) = match second {
        _ if first.ends_with(b",") => return Err(Skip::UnknownFormat),
        b"-" => (&[][..], first, after_second),
        _ if parse_address(second).is_none() && parse_address(first).is_some() => {
            (&[][..], first, after_second)
        }
        _ => (first, second, split_word(after_second).1),
    };

    let mut fields = Fields(rest);
    let (Some(request), Some(code)) = (fields.next(), fields.next()) else {
        return Err(Skip::UnknownFormat);
    };
    let time = times.read(&time[1..=LOCAL_LENGTH]);
    let mut entry = Entry::new(Format::Common, time, peer, request_line(request))?;
    entry.status = status(&code);
    if user != b"- " {
        entry.user = given(unescaped(user.trim_ascii())).map(User::Claimed);
    }
    entry.add_header(b"host", host.into());

    let _size = fields.next();
    if !fields.0.starts_with(b"\"") {
        add_forwarded(&mut entry, fields.0);
        return Ok(entry);
    }
    let after_size = fields.0;
    match (fields.next(), fields.next()) {
        (Some(referer), Some(agent)) => {
            entry.add_header(b"referer", referer);
            entry.add_header(b"user-agent", agent);
            add_forwarded(&mut entry, fields.0);
        }
        _ => add_forwarded(&mut entry, after_size),
    }
    Ok(entry)
}

/// Takes what follows the usual fields for `X-Forwarded-For`, if it ends in an address.
#[inline]
fn add_forwarded<'a>(entry: &mut Entry<'a>, rest: &'a [u8]) {
    let list = match rest.trim_ascii_start() {
        [] => return,
        [b'"', ..] => Fields(rest).next().unwrap_or_default(),
        _ => rest.into(),
    };
    let last = memrchr(b',', &list).map_or(0, |comma| comma + 1);
    if parse_address(&list[last..]).is_some() {
        entry.add_header(b"x-forwarded-for", list);
    }
}

#[inline]
pub(super) fn is_alb(line: &[u8]) -> bool {
    matches!(line.first(), Some(b'h' | b'g' | b'w'))
        && matches!(split_word(line), (b"http" | b"https" | b"h2" | b"grpcs" | b"ws" | b"wss", rest)
            if rest.get(10) == Some(&b'T'))
}

pub(super) fn alb(line: &[u8]) -> Result<Entry<'_>, Skip> {
    let mut fields = Fields(line);
    let mut after = |unused: usize| fields.nth(unused).ok_or(Skip::UnknownFormat);
    let (answered, client, code, request) = (after(1)?, after(1)?, after(4)?, after(3)?);
    let agent = after(0).unwrap_or_default();
    let arrived = after(7).ok().and_then(|created| time::iso(&created));
    // The port follows an IPv6 address without brackets.
    let peer = &client[..memrchr(b':', &client).unwrap_or(client.len())];
    let time = arrived.or_else(|| time::iso(&answered));
    let mut entry = Entry::new(Format::Alb, time, peer, request_line(request))?;
    entry.status = status(&code);
    entry.add_header(b"user-agent", agent);
    Ok(entry)
}
