//! Cases: opening them, and a person's review.

use super::{
    accounts::Accounts,
    audit::{Attribution, ChangeError},
    events::change::{Change, Evidence},
    state::context::Context,
    tables::account::{Case, CaseStatus},
};

/// In bytes: room for a contact's answer.
const LONGEST_NOTE: usize = 10_000;

/// The cases on a limiter's accounts. Changes wait for the disk, so make them where blocking is allowed.
#[derive(Clone, Copy)]
pub struct Cases<'a>(pub(crate) &'a dyn Context);

impl Cases<'_> {
    /// Up to `limit` cases that are `wanted`, newest first.
    pub fn list(self, limit: usize, wanted: impl Fn(&Case) -> bool) -> Vec<Case> {
        let accounts = Accounts(self.0).list(None, usize::MAX, |account| !account.cases.is_empty());
        let all = accounts.iter().flat_map(|account| &account.cases);
        let mut cases: Vec<_> = all.filter(|case| wanted(case)).collect();
        cases.sort_by(|a, b| (b.opened_at, &b.id).cmp(&(a.opened_at, &a.id)));
        cases.into_iter().take(limit).cloned().collect()
    }

    /// The case with this id.
    pub fn get(self, id: &str) -> Result<Case, ChangeError> {
        self.list(1, |case| case.is_named(id))
            .pop()
            .ok_or_else(|| ChangeError::NoSuchCase(id.to_owned()))
    }

    /// Opens a case. `None` if the watch already has a live case on the account.
    pub fn open(
        self,
        account: &str,
        watch: &str,
        evidence: Evidence,
    ) -> Result<Option<Case>, ChangeError> {
        let is_live = |case: &Case| case.watch == watch && case.is_live();
        if Accounts(self.0).get(account).is_some_and(|account| account.cases.iter().any(is_live)) {
            return Ok(None);
        }
        let change = Change::Open { watch: watch.to_owned(), evidence: evidence.into() };
        let (account, events) =
            Accounts(self.0).commit(account, vec![change], Attribution::TOLLGATE)?;
        Ok(account.cases.iter().find(|case| case.id == events[0].short_id()).cloned())
    }

    /// The attribution's reason is the note.
    pub fn add_note(self, id: &str, who: Attribution) -> Result<Case, ChangeError> {
        let case = self.get(id)?;
        Attribution { reason: "", ..who }.check()?;
        if who.reason.trim().is_empty() {
            return Err(ChangeError::invalid("the note is empty"));
        }
        if who.reason.len() > LONGEST_NOTE {
            return Err(ChangeError::invalid("a note can be at most 10,000 bytes"));
        }
        Accounts(self.0).commit(&case.account, vec![Change::Note { case: case.id }], who)?;
        self.get(id)
    }

    /// Closes an open case, and leaves its account as it is.
    pub fn dismiss(self, id: &str, who: Attribution) -> Result<Case, ChangeError> {
        who.check()?;
        let case = self.get(id)?;
        if case.status != CaseStatus::Open {
            return Err(ChangeError::Conflict("only an open case can be dismissed".to_owned()));
        }
        Accounts(self.0).commit(&case.account, vec![Change::Dismiss { case: case.id }], who)?;
        self.get(id)
    }

    /// The case as it now stands, without a search of every account.
    pub(crate) fn of_account(self, account: &str, id: &str) -> Option<Case> {
        Accounts(self.0).get(account)?.cases.iter().find(|case| case.is_named(id)).cloned()
    }

    pub(crate) fn queue_post(self, case: &Case) {
        if let Err(why) = self.0.moderation().storage.lock().queue_post(&case.account, &case.id) {
            tracing::error!(case = case.id, "a restart would lose the call to the webhook: {why}");
        }
    }

    pub(crate) fn unposted(self) -> Result<Vec<Case>, ChangeError> {
        let posts = self.0.moderation().storage.lock().posts()?;
        Ok(posts.iter().filter_map(|(account, id)| self.of_account(account, id)).collect())
    }

    pub(crate) fn end_post(self, case: &Case) -> Result<(), ChangeError> {
        let mut storage = self.0.moderation().storage.lock();
        Ok(case.names().try_for_each(|id| storage.end_post(&case.account, id))?)
    }
}
