//! A request as a case's evidence shows it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};

use crate::{normalize::params, redact::may_be_token};

const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'[').remove(b']');

/// The only parameters whose values are shown, and only if they are numbers.
const HARMLESS: &[&str] = &["page", "paged", "per_page", "offset", "skip", "limit", "size", "id"];

const LONGEST_SAMPLE: usize = 200;
const HIDDEN: &str = "...";

/// One line of plain ASCII, without anything that may be a credential or a person's details.
pub fn sample(method: &[u8], path: &[u8], query: &[u8]) -> String {
    let path: Vec<_> = path.split(|byte| *byte == b'/').map(word).collect();
    let mut line = format!("{} {}", word(method), path.join("/"));
    for (index, (name, value)) in params::pairs(query).enumerate() {
        let name = word(&params::decode(name));
        let is_shown = HARMLESS.contains(&&*name) && value.iter().all(u8::is_ascii_digit);
        let value = if is_shown { word(value) } else { HIDDEN.to_owned() };
        line.extend([if index == 0 { "?" } else { "&" }, &name, "=", &value]);
    }
    line.truncate(LONGEST_SAMPLE);
    line
}

fn word(bytes: &[u8]) -> String {
    if may_be_token(bytes) || bytes.iter().any(|byte| b"@;=".contains(byte)) {
        return HIDDEN.to_owned();
    }
    percent_encode(bytes, ESCAPED).collect()
}
