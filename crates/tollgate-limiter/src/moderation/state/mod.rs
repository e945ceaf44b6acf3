//! The events and tables of one limiter, together.

pub(crate) mod claims;
pub(crate) mod context;
pub(crate) mod moderation;
pub(crate) mod own_limits;
