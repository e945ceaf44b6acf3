//! Bans, accounts, cases and quotas: a set of events, kept on disk and shared through the store.
//!
//! The events are the audit trail, and the tables are what they add up to. Every instance holds
//! them all, so checking a ban costs no round trip, and any instance can refill a flushed store.

pub(crate) mod accounts;
pub(crate) mod audit;
pub(crate) mod bans;
pub(crate) mod cases;
pub(crate) mod events;
pub(crate) mod mail;
pub(crate) mod quotas;
#[cfg(feature = "redis")]
pub(crate) mod replication;
pub(crate) mod state;
pub(crate) mod tables;
pub(crate) mod usage;
