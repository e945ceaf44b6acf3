//! Where counters are kept. Everything above reaches them through one interface.

pub(crate) mod dispatch;
pub(crate) mod interface;
pub(crate) mod memory;
#[cfg(feature = "redis")]
pub(crate) mod redis;
