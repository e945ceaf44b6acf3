//! Lines of access logs, under a `log_format` if the first line is one.
#![no_main]

// The program has no library to link to.
#[expect(dead_code)]
#[path = "../../crates/tollgate/src/replay/formats/mod.rs"]
mod formats;

use formats::{Entry, Parser, Template};
use tollgate_core::{Peer, redact::redacted};
use tollgate_fuzz::{NOW, assert_is_text, split, within};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let first = str::from_utf8(split(bytes, b"\n").0).unwrap_or_default();
    let template: Option<Template> = first.parse().ok();
    let mut parser = Parser::new(template.clone());
    for line in bytes.split(|byte| *byte == b'\n') {
        let read = within((64 << 10) + 256 * bytes.len(), || parser.parse(line));
        assert_eq!(read, Parser::new(template.clone()).parse(line), "earlier lines changed it");
        if let Ok(entry) = read {
            assert!((NOW / 3..NOW * 3).contains(&entry.time));
            assert!(!entry.method.is_empty() && !entry.target.is_empty());
            assert!(entry.status.is_none_or(|status| (100..1000).contains(&status)));
        }
        let shown = redacted(line);
        assert_is_text(&shown);
        assert!(shown.len() < 1000);
    }
    a_client_cannot_forge_its_line(bytes);
});

/// nginx writes a client's text into the user, the target, the referer and the user agent.
fn a_client_cannot_forge_its_line(text: &[u8]) {
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' | ..b' ' | 0x7f.. => format!("\\x{byte:02X}"),
        _ => char::from(*byte).to_string(),
    };
    let own: String = text.iter().map(escape).collect();
    let line = format!(
        r#"192.0.2.1 - {own} [15/Jan/2027:08:00:00 +0000] "GET /{own}/ HTTP/1.1" 404 5 "{own}" "{own}""#
    );
    let Entry { time, peer, method, target, status, headers, .. } =
        Parser::default().parse(line.as_bytes()).expect("the client hid its request");
    assert_eq!((time, peer, status), (NOW, Peer::Ip([192, 0, 2, 1].into()), Some(404)));
    assert_eq!((&*method, &*target), (&b"GET"[..], &[b"/", text, b"/"].concat()[..]));
    assert!(headers.iter().all(|(name, _)| matches!(&**name, b"referer" | b"user-agent")));
}
