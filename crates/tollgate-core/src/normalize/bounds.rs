//! How much of a request is looked at.

use smallvec::SmallVec;

use crate::BadRequest;

/// The largest body in which a field is looked for.
pub(crate) const MAX_BYTES: usize = 1024 * 1024;

/// The most different values that one parameter or header may have in a request.
pub(crate) const MAX_VALUES: usize = 16;

/// How much of a form is held back, so that a small one is checked whole before the origin hears of it.
pub const FORM_PREVIEW: usize = 64 * 1024;

/// Held past the searched part of a body, for a value that starts just inside it.
pub(crate) const VALUE_MARGIN: usize = 1024;

/// Adds `value` unless it is there already.
pub(crate) fn push_distinct<T: PartialEq, const INLINE: usize>(
    values: &mut SmallVec<T, INLINE>,
    value: T,
) -> Result<(), BadRequest> {
    if !values.contains(&value) {
        values.push(value);
    }
    if values.len() > MAX_VALUES { Err(BadRequest::TooManyInterpretations) } else { Ok(()) }
}
