//! Sharing events and strikes with other instances, through Redis.

mod events;
pub(crate) mod replicator;
mod strikes;
