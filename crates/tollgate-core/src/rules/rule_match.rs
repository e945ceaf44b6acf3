//! All that a store is asked about one request.

use smallvec::SmallVec;

use super::Check;
use crate::identity::{Client, UserId};

/// Who sent a request, and the counters that it must be charged to.
#[derive(Clone, Debug)]
pub struct RuleMatch {
    /// Where the request comes from.
    pub client: Client,
    /// The verified user.
    pub user: Option<UserId>,
    /// The checks, of which no two have the same counter.
    pub checks: SmallVec<Check, 1>,
    /// The exemption that the request met, if any.
    pub exempted_by: Option<usize>,
    /// Every interpretation is a read, so sending it to the origin twice is harmless.
    pub is_safe: bool,
    /// The origin may answer 200 whatever happens, so its status earns no refund.
    pub hides_status: bool,
}

impl RuleMatch {
    /// A match with no checks.
    #[inline]
    pub fn empty(client: Client, user: Option<UserId>) -> Self {
        Self {
            client,
            user,
            checks: SmallVec::new(),
            exempted_by: None,
            is_safe: false,
            hides_status: false,
        }
    }
}
