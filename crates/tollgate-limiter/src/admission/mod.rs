//! The path that every request takes.

pub(crate) mod caller;
mod decision;
mod engine;
mod explain;
pub(crate) mod key_set;
mod look;
mod own_limits;
mod sender;
pub(crate) mod stats;
pub(crate) mod vouch_cache;
mod vouching;

pub(crate) use self::engine::SharedState;
pub use self::{decision::Decision, engine::Engine, explain::Explained};
