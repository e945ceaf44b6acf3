//! Watching accounts for abuse, away from requests.
//!
//! A request leaves a note in the inbox. A round adds the notes to each account's record, swaps
//! the records that have moved enough with other instances, and judges them.

mod inbox;
mod judge;
pub(crate) mod peers;
mod record;
#[cfg(feature = "redis")]
pub(crate) mod redis;
mod round;
mod saved;
mod table;
pub(crate) mod watcher;
