//! Texts with `{name}` placeholders.

use super::suggest;
use crate::InvalidValue;

/// One piece of a text with placeholders.
#[derive(Debug)]
pub enum TemplatePiece<'a> {
    /// Text that stands as it is.
    Text(&'a str),
    /// Its position among the known names.
    Placeholder(usize),
}

/// Splits a text at each `{name}`, with an error that reads on from "the text has".
pub fn template<'a>(
    mut rest: &'a str,
    names: &[&str],
) -> Result<Vec<TemplatePiece<'a>>, InvalidValue> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = rest.split_once('{') {
        let (name, after) =
            after.split_once('}').ok_or_else(|| InvalidValue::new("a `{` that is never closed"))?;
        let index = names.iter().position(|known| known.eq_ignore_ascii_case(name.trim()));
        let index = index.ok_or_else(|| {
            InvalidValue::new(format!("the unknown placeholder `{{{name}}}`"))
                .with_help(suggest(name, names))
        })?;
        pieces.extend([TemplatePiece::Text(before), TemplatePiece::Placeholder(index)]);
        rest = after;
    }
    pieces.push(TemplatePiece::Text(rest));
    Ok(pieces)
}
