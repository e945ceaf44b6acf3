//! Counters shared through Redis or Valkey.
//!
//! One driver takes every waiting request to the server in one script call. Each answer is copied
//! into the memory store, and that mirror does two jobs: it refuses clients that are known to be
//! over their limit without a round trip, and it carries on the counting during an outage.

pub(crate) mod counters;
mod fallback;
pub(crate) mod transport;
