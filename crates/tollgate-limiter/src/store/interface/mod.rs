//! What every store does, and the types that all of them share.

pub(crate) mod counters;
pub(crate) mod permits;
pub(crate) mod reload;
pub(crate) mod status;
