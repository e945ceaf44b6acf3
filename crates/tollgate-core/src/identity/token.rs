//! What verifying a JSON Web Token gives.

use super::UserId;
use crate::time::{MINUTE, Millis};

/// How far outside its time an origin may still accept a token.
const LEEWAY: Millis = 5 * MINUTE;

/// A token whose signature is good.
#[derive(Clone, Debug)]
pub struct Token {
    pub(super) user: UserId,
    pub(super) valid: std::ops::Range<Millis>,
}

impl Token {
    /// The user that it names, at whatever time.
    pub fn into_user(self) -> UserId {
        self.user
    }

    /// Whether it proves its user at this time.
    pub fn is_valid_at(&self, unix_time: Millis) -> bool {
        self.valid.contains(&unix_time)
    }

    /// Whether an origin that allows for clock skew may accept it at this time.
    pub fn is_within_leeway_at(&self, unix_time: Millis) -> bool {
        (self.valid.start.saturating_sub(LEEWAY)..self.valid.end.saturating_add(LEEWAY))
            .contains(&unix_time)
    }
}

/// Why a token names no user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenError {
    /// No key has the token's `kid`, or it has none and failed: the key set may have rotated.
    UnknownKey,
    /// Its form, signature or claims are wrong.
    Invalid,
}
