//! Starting a limiter, and keeping it running.

pub(crate) mod duty;
pub(crate) mod edits;
pub(crate) mod policy_file;
