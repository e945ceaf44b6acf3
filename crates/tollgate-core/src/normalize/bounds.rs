//! How much of a request is looked at.

use smallvec::SmallVec;

use super::Interpretation;
use crate::{BadRequest, Request};

/// The largest body in which a field is looked for.
pub(crate) const MAX_BYTES: usize = 1024 * 1024;

/// The most different values that one parameter or header may have in a request.
pub(crate) const MAX_VALUES: usize = 16;

/// How much of a form is held back, so that a small one is checked whole before the origin hears of it.
pub const FORM_PREVIEW: usize = 64 * 1024;

/// Held past the searched part of a body, for a value that starts just inside it.
pub(crate) const VALUE_MARGIN: usize = 1024;

/// The most bytes of a path that are read again, for the servers that understand it otherwise.
pub(super) const MAX_PATH_REREAD: usize = 32 * 1024;

/// More interpretations than an honest request has, under all its hosts.
const USUAL_INTERPRETATIONS: usize = 8;

/// The most bytes that a request with more may cost to search for keys.
const MAX_SEARCHED: usize = 256 * 1024;

/// Each interpretation may search the whole request, so only a small one can have many. Each of
/// these is matched once for each of `variants`, which are methods or hosts.
#[inline]
pub(crate) fn check_work(
    request: &Request,
    interpretations: &[Interpretation],
    variants: usize,
) -> Result<(), BadRequest> {
    // A batch's entries have queries and bodies of their own.
    let own = interpretations.iter().filter(|interpretation| interpretation.entry == 0);
    if own.clone().count() * variants <= USUAL_INTERPRETATIONS {
        return Ok(());
    }
    let headers: usize =
        request.headers.iter().map(|(name, line)| name.as_str().len() + line.len()).sum();
    let shared = request.query().len() + headers + request.body.len();
    let searched: usize = own.map(|interpretation| interpretation.path.len() + shared).sum();
    if searched * variants > MAX_SEARCHED { Err(BadRequest::TooLongToInterpret) } else { Ok(()) }
}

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
