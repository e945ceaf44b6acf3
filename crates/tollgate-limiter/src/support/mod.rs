//! Small parts that know nothing of limits.

pub(crate) mod clock;
pub(crate) mod random;
pub(crate) mod read_error;
pub(crate) mod supervisor;
pub(crate) mod timings;
