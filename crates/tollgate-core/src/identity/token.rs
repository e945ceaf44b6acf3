//! What verifying a JSON Web Token gives.

use super::UserId;
use crate::time::Millis;

/// A token whose signature is good.
#[derive(Clone, Debug)]
pub struct Token {
    pub(super) user: UserId,
    pub(super) valid: std::ops::Range<Millis>,
}

impl Token {
    /// The user, if the token is valid at this time.
    pub fn user_at(self, unix_time: Millis) -> Option<UserId> {
        self.valid.contains(&unix_time).then_some(self.user)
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
