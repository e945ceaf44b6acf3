//! The cases that this instance opened, and whose webhook has yet to hear of them.

use crate::{Case, ChangeError, Limiter};

impl Limiter {
    pub(super) fn queue_post(&self, case: &Case) {
        if let Err(why) = self.0.registry.disk.lock().queue_post(&case.account, &case.id) {
            tracing::error!(case = case.id, "a restart would lose the call to the webhook: {why}");
        }
    }

    /// The cases of watches with a webhook that [`end_post`](Self::end_post) has not been given,
    /// oldest first. They outlast a restart. It waits for the disk.
    pub fn unposted_cases(&self) -> Result<Vec<Case>, ChangeError> {
        let posts = self.0.registry.disk.lock().posts()?;
        let case = |(account, id): (String, String)| {
            self.account(&account)?.cases.iter().find(|case| case.is_named(&id)).cloned()
        };
        Ok(posts.into_iter().filter_map(case).collect())
    }

    /// Notes that a case was posted, or that trying has ended. It waits for the disk.
    pub fn end_post(&self, case: &Case) -> Result<(), ChangeError> {
        Ok(self.0.registry.disk.lock().end_post(&case.account, case.names())?)
    }
}
