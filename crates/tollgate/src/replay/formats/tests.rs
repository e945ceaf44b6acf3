//! Lines of access logs.

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tollgate_core::{Peer, redact::redacted};

use super::{Entry, Parser, Skip, Template, User};

const NOON: u64 = 1_767_614_400_000;
const FORMAT: &str = r#"$time_iso8601 $remote_addr $http_x_forwarded_for $request $status "$remote_user" $upstream_http_x_tollgate_user"#;

/// Lines, and what they hold. Times are in milliseconds from noon.
const LINES: [(&str, &str); 10] = [
    (
        r#"192.0.2.1 - - [05/Jan/2026:13:30:00 +0130] "GET /a?b HTTP/1.1" 200 5"#,
        "0 192.0.2.1 GET /a?b 200",
    ),
    (
        r#"api.example:443 2001:db8::1 - a [b] c [05/Jan/2026:07:00:01 -0500] "GET /\"a\x22 HTTP/2.0" 404 - "-" "x \"y\" \\" "192.0.2.8, 192.0.2.9""#,
        r#"1000 2001:db8::1 GET /"a" 404 claimed=a [b] c host=api.example:443 user-agent=x "y" \ x-forwarded-for=192.0.2.8, 192.0.2.9"#,
    ),
    (
        r#"192.0.2.1 - "" [05/Jan/2026:12:00:00 +0000] "GET /" 401 5 192.0.2.9"#,
        "0 192.0.2.1 GET / 401 x-forwarded-for=192.0.2.9",
    ),
    (
        r#"unix: - - [05/Jan/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "cut sh"#,
        "0 unix GET / 200 user-agent=cut sh",
    ),
    (
        r#"192.0.2.1 - - [05/Jan/2026:12:00:00 +0000] "GET / HTTP/1.1" 200 5 "-" "-" 7 "api@file" "http://10.0.0.1" 3ms"#,
        "0 192.0.2.1 GET / 200",
    ),
    (
        r#"https 2026-01-05T12:00:02.5Z app/lb/1 2001:db8::1:443 - -1 -1 -1 503 - 1 2 "PUT https://api.example:443/a HTTP/1.1" "curl" c TLSv1.3 - "Root=1" "-" "-" 0 2026-01-05T12:00:00.25Z "forward""#,
        "250 2001:db8::1 PUT https://api.example:443/a 503 user-agent=curl",
    ),
    (
        r#"{"ts":1767614401.75,"logger":"http.log.access","request":{"remote_ip":"::1","method":"GET","uri":"/a?b\u0026c","headers":{"Cookie":["REDACTED"],"X-A":["1","2"]}},"user_id":"7","duration":0.5,"status":200}"#,
        "1250 ::1 GET /a?b&c 200 verified=7 X-A=1 X-A=2",
    ),
    (
        r#"{"ClientAddr":"[::1]:80","ClientHost":"192.0.2.9","ClientUsername":"-","DownstreamStatus":200,"RequestMethod":"GET","RequestPath":"/a","StartUTC":"2026-01-05T12:00:00.123456789Z","request_X-A":"1"}"#,
        "123 ::1 GET /a 200 x-forwarded-for=192.0.2.9 X-A=1",
    ),
    (
        r#"2026-01-05T13:00:00+01:00 10.0.0.1 192.0.2.8, 192.0.2.9 GET /a HTTP/1.1 200 "me" 7"#,
        "0 10.0.0.1 GET /a 200 verified=7 x-forwarded-for=192.0.2.8, 192.0.2.9",
    ),
    (
        r#"2026-01-05T12:00:00+00:00 10.0.0.1 - GET /a HTTP/1.1 200 "me""#,
        "0 10.0.0.1 GET /a 200 claimed=me",
    ),
];

fn parse(line: &[u8]) -> Result<Entry<'_>, Skip> {
    Parser::new(line.starts_with(b"2026").then(|| FORMAT.parse().unwrap())).parse(line)
}

fn summary(Entry { time, peer, method, target, status, user, headers, .. }: Entry) -> String {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let peer = if let Peer::Ip(address) = peer { address.to_string() } else { "unix".into() };
    let mut words = vec![
        (time - NOON).to_string(),
        peer,
        text(&method),
        text(&target),
        status.unwrap().to_string(),
    ];
    words.extend(user.map(|user| match user {
        User::Claimed(name) => format!("claimed={}", text(&name)),
        User::Verified(name) => format!("verified={}", text(&name)),
    }));
    words.extend(headers.iter().map(|(name, value)| format!("{}={}", text(name), text(value))));
    words.join(" ")
}

#[test]
fn each_format_is_read() {
    for (line, expected) in LINES {
        assert_eq!(parse(line.as_bytes()).map(summary).as_deref(), Ok(expected));
    }
}

#[test]
fn caddy_lines_may_hold_latin_1_and_its_errors_are_no_requests() {
    let line = LINES[6].0;
    let latin_1: Vec<u8> = line.replace("\"1\"", "\"é\"").chars().map(|c| c as u8).collect();
    assert_eq!(*parse(&latin_1).unwrap().headers[0].1, [0xe9]);
    assert_eq!(parse(line.replace("access", "error").as_bytes()), Err(Skip::UnknownFormat));
}

#[test]
fn the_servers_name_only_stands_in_for_a_missing_host() {
    let format = "$remote_addr $msec $server_name $host $request_method $request_uri $status";
    for (names, host) in [
        ("_ a.example", " host=a.example"),
        ("b.example a.example", " host=a.example"),
        ("b.example -", " host=b.example"),
        ("_ -", ""),
    ] {
        let line = format!("192.0.2.1 1767614400.000 {names} GET / 200");
        let entry = Parser::new(Some(format.parse().unwrap())).parse(line.as_bytes());
        assert_eq!(summary(entry.unwrap()), format!("0 192.0.2.1 GET / 200{host}"));
    }
}

#[test]
fn a_format_that_cannot_be_read_is_refused() {
    for (format, cause) in [
        ("$msec $request", "$remote_addr"),
        ("$remote_addr $msec $uri", "$request_method"),
        ("$remote_addr$msec $request", "nothing separates $msec"),
    ] {
        assert!(format.parse::<Template>().unwrap_err().cause().contains(cause), "{format}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_line_is_read_or_skipped_and_stays_text(
        which in 0..LINES.len(),
        edits in vec((0..300usize, 0..40usize, prop_oneof![any::<u8>(), prop::sample::select(&b"\"\\ []:,-="[..])]), 1..4),
    ) {
        let mut line = LINES[which].0.as_bytes().to_vec();
        for (at, length, byte) in edits {
            let at = at % line.len();
            line.splice(at..(at + length / 8 * length / 4).min(line.len()), [byte]);
        }
        if let Ok(entry) = parse(&line) {
            prop_assert!(entry.method[0].is_ascii_alphabetic() && !entry.target.is_empty());
        }
        prop_assert!(redacted(&line).chars().all(|c| matches!(c, ' '..='~' | '…')));
    }
}
