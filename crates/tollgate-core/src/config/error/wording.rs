//! The complaints of serde and toml, in a policy's words.

use crate::text::suggest;

/// The cause, then optionally a line of help.
pub(super) fn reworded(message: &str) -> String {
    match message.strip_prefix("unknown field ") {
        Some(rest) => {
            let quoted: Vec<&str> = rest.split('`').skip(1).step_by(2).collect();
            let (key, known) = quoted.split_first().unwrap_or((&"", &[]));
            format!("unknown key `{key}`\n{}", suggest(key, known))
        }
        None => {
            about_value(message).unwrap_or_else(|| message.replace("missing field", "missing key"))
        }
    }
}

/// Serde's complaint about a value, in a policy's words. The value is left out: it may be a secret
/// in the wrong place.
fn about_value(message: &str) -> Option<String> {
    let (is_of_type, rest) = match message.strip_prefix("invalid type: ") {
        Some(rest) => (false, rest),
        None => (true, message.strip_prefix("invalid value: ")?),
    };
    let (found, expected) = rest.rsplit_once(", expected ")?;
    let found = match found.split(['"', '`']).next()?.trim_end() {
        _ if is_of_type => return Some(format!("expected {}", kind_of_value(expected))),
        "integer" => "a number",
        "floating point" => "a fraction",
        "string" => "text in quotes",
        "boolean" => "true or false",
        "sequence" => "a list",
        "map" => "a table",
        other => other,
    };
    Some(format!("expected {}, not {found}", kind_of_value(expected)))
}

fn kind_of_value(expected: &str) -> String {
    let (least, name) = expected.strip_prefix("a nonzero ").map_or((0, expected), |name| (1, name));
    match name {
        "u8" => format!("a whole number from {least} to {}", u8::MAX),
        "u16" => format!("a whole number from {least} to {}", u16::MAX),
        "u32" => format!("a whole number from {least} to {}", u32::MAX),
        "u64" | "usize" => format!("a whole number from {least} up"),
        "f64" => "a number".into(),
        "a boolean" => "true or false".into(),
        "a string" => "text in quotes".into(),
        "a sequence" => "a list".into(),
        _ if name == "a map" || name.starts_with("struct ") => "a table".into(),
        _ => expected.into(),
    }
}
