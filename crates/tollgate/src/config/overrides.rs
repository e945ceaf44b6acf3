//! The server's settings that a command line can give.

use std::num::NonZeroUsize;

use super::{Listen, ServerTables, Upstream};

/// Each outranks the file if it is set. A socket's path starts from the working directory.
#[derive(Default)]
pub struct FlagOverrides {
    pub listen: Vec<Listen>,
    pub upstream: Option<Upstream>,
    pub decision: Option<Listen>,
    pub admin: Option<Listen>,
    pub workers: Option<NonZeroUsize>,
}

impl FlagOverrides {
    pub(super) fn apply(&self, ServerTables { proxy, decision, admin, .. }: &mut ServerTables) {
        if !self.listen.is_empty() {
            proxy.listen.0.clone_from(&self.listen);
        }
        if let Some(listen) = &self.admin {
            admin.listen = listen.clone();
        }
        proxy.upstream = self.upstream.clone().or(proxy.upstream.take());
        proxy.workers = self.workers.or(proxy.workers);
        decision.listen = self.decision.clone().or(decision.listen.take());
    }
}
