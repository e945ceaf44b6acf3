//! Why a limiter did not start, or did not take a new policy.

use std::{fmt, io};

use super::{duty::Duty, state_folder::StateError};

/// Why a policy was not put in force, at the start or by a reload.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The policy cannot be read, or has a mistake.
    #[error(transparent)]
    Policy(#[from] tollgate_core::PolicyError),
    /// The state folder cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// The policy names a shared store, and the `redis` feature is off.
    #[error("`store.url` names a Redis server: enable tollgate-limiter's `redis` feature")]
    NoRedis,
    /// There is a state folder, and the `state` feature is off.
    #[error("a state folder needs SQLite: enable tollgate-limiter's `state` feature")]
    NoState,
    /// The policy asks for work that nobody would do.
    #[error(
        "the policy has `{0}`, which only the tollgate program acts on: remove it, or do that \
         work in the application and call `Builder::taking_on(&[Duty::{0:?}])`"
    )]
    Unmet(Duty),
    /// A reload would change this setting.
    #[error("the change to `{0}` needs a restart")]
    NeedsRestart(&'static str),
}

/// The message, because this is what `unwrap` and a `main` that fails print.
impl fmt::Debug for StartError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
