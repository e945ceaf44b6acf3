//! A limiter for trying a policy out.

use tollgate_core::{Policy, time::Millis};

use crate::{Clock, Duty, Limiter};

impl Limiter {
    /// Counts in memory, whatever store the policy names, on a virtual clock that starts at this
    /// Unix time. It touches no file or server, and its decisions never wait.
    pub fn rehearsal(policy: Policy, unix_time: Millis) -> Self {
        let builder = Self::builder(policy.in_memory())
            .taking_on(Duty::ALL)
            .clock(Clock::virtual_at(unix_time));
        builder.build().expect("there is no folder to open, and no thread to start")
    }
}
