//! One spelling for names that an origin or its database takes for the same account.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

use crate::{BadRequest, normalize::Framework};

/// Far longer than any name. The rest is ignored, so that padding costs little time.
const LONGEST: usize = 512;

/// Without letter case, accents, spaces and invisible characters.
pub(crate) fn normalised(value: &[u8], framework: Framework) -> Result<Vec<u8>, BadRequest> {
    if framework == Framework::WordPress && has_markup(value) {
        return Err(BadRequest::MarkupInField);
    }
    let text = match std::str::from_utf8(value) {
        Ok(text) => text.to_owned(),
        Err(_) => value.iter().copied().map(char::from).collect(),
    };

    let is_kept = |c: &char| c.is_ascii_graphic() || c.is_alphanumeric() && !is_combining_mark(*c);
    let mut name = String::new();
    for letter in text.nfkd().filter(is_kept).take(LONGEST) {
        // Letters such as ø and ß have no plainer form in Unicode, but have one in collations.
        match deunicode::deunicode_char(letter).filter(|_| letter < '\u{250}') {
            Some(plain) => name.push_str(plain),
            None => name.extend(letter.to_uppercase()),
        }
    }
    Ok(name.to_lowercase().into_bytes())
}

/// `sanitize_user` drops tags, entities and percent-encoded bytes, in ways that are hard to follow
/// exactly. No account's name has any.
fn has_markup(value: &[u8]) -> bool {
    let is_encoded =
        |bytes: &[u8]| bytes[0] == b'%' && bytes[1..].iter().all(u8::is_ascii_hexdigit);
    value.contains(&b'<')
        || value.iter().skip_while(|byte| **byte != b'&').any(|byte| *byte == b';')
        || value.windows(3).any(is_encoded)
}
