//! Accounts: their details, their own tiers and their suspension. Changes wait for the disk, so
//! call them where blocking is allowed.

mod cases;
mod mail;

use std::sync::Arc;

use tokio::sync::watch;
use tollgate_core::{
    algorithms::Rate,
    config::mail::{Language, address},
    identity::LONGEST_USER,
    time::Period,
};

pub use self::mail::{MAIL_TIMEOUT, MailFailure, MailState};
use crate::{
    Account, Attribution, Change, ChangeError, Details, Event, Limiter,
    registry::{Action, MOST_ACCOUNTS},
};

/// In bytes.
const LONGEST_DETAIL: usize = 1000;

/// What [`Limiter::set_account`] changes.
#[derive(Clone, Debug, Default)]
pub struct AccountUpdate {
    pub details: Details,
    /// Each tier's own rate, or `None` to go back to the policy's.
    pub limits: Vec<(String, Option<Rate>)>,
    /// How long those rates hold, if not for good.
    pub lasting: Option<Period>,
}

impl Limiter {
    /// `None` if nothing has been recorded about it. Any user is an account all the same.
    pub fn account(&self, id: &str) -> Option<Arc<Account>> {
        self.0.registry.roll.get(id)
    }

    /// Up to `limit` recorded accounts that are `wanted`, in the order of their ids.
    pub fn accounts(
        &self,
        after: Option<&str>,
        limit: usize,
        wanted: impl Fn(&Account) -> bool,
    ) -> Vec<Arc<Account>> {
        self.0.registry.roll.page(after, limit, wanted)
    }

    /// Signals when an account or a case changes, here or on another instance.
    pub fn account_changes(&self) -> watch::Receiver<()> {
        self.0.registry.account_changes.subscribe()
    }

    /// A new rate applies at once, on every instance, to the count so far.
    pub fn set_account(
        &self,
        id: &str,
        update: AccountUpdate,
        who: Attribution,
    ) -> Result<Arc<Account>, ChangeError> {
        let AccountUpdate { details, limits, lasting } = update;
        who.check()?;
        let details = checked(details).map_err(ChangeError::Invalid)?;
        if lasting.is_some() && limits.iter().all(|(_, rate)| rate.is_none()) {
            return Err(ChangeError::Invalid("`for` needs a limit to apply to".to_owned()));
        }
        let mut changes =
            Vec::from_iter((details != Details::default()).then_some(Change::Describe(details)));
        let until = lasting.map(|period| self.unix_now() + period.0);
        for (tier, rate) in limits {
            match rate {
                Some(rate) => self
                    .engine()
                    .policy()
                    .check_account_tier(&tier, rate)
                    .map_err(ChangeError::Invalid)?,
                None if self
                    .account(id)
                    .is_some_and(|account| account.limits.contains_key(&tier)) => {}
                None => {
                    return Err(ChangeError::Conflict(format!(
                        "the account has no rate of its own for `{tier}`"
                    )));
                }
            }
            changes.push(Change::Limit { tier, rate, until: rate.and(until) });
        }
        if changes.is_empty() {
            return Err(ChangeError::Invalid("there is nothing to change".to_owned()));
        }
        self.change_account(id, changes, who).map(|(account, _)| account)
    }

    /// The account is refused under any credential, and its open cases are marked as suspended.
    pub fn suspend(&self, id: &str, who: Attribution) -> Result<Arc<Account>, ChangeError> {
        who.check()?;
        if self.is_suspended(id) {
            return Err(ChangeError::Conflict("the account is already suspended".to_owned()));
        }
        self.change_account(id, vec![Change::Suspend], who).map(|(account, _)| account)
    }

    pub fn reinstate(&self, id: &str, who: Attribution) -> Result<Arc<Account>, ChangeError> {
        who.check()?;
        if !self.is_suspended(id) {
            return Err(ChangeError::Conflict("the account is not suspended".to_owned()));
        }
        self.change_account(id, vec![Change::Reinstate], who).map(|(account, _)| account)
    }

    pub fn is_suspended(&self, id: &str) -> bool {
        self.0.registry.roll.terms(id).is_some_and(|account| account.suspension.is_some())
    }

    /// Makes all the changes or none.
    fn change_account(
        &self,
        id: &str,
        changes: Vec<Change>,
        who: Attribution,
    ) -> Result<(Arc<Account>, Vec<Arc<Event>>), ChangeError> {
        if !(1..=LONGEST_USER).contains(&id.len()) {
            return Err(ChangeError::Invalid(format!(
                "an account's id has 1 to {LONGEST_USER} bytes"
            )));
        }
        let (registry, now) = (&self.0.registry, self.unix_now());
        // Only a person suspends an account that has no record, and that must always work.
        let is_full = registry.roll.len() >= MOST_ACCOUNTS && changes != [Change::Suspend];
        if is_full && self.account(id).is_none() {
            return Err(ChangeError::Conflict(format!(
                "at most {MOST_ACCOUNTS} accounts can be recorded"
            )));
        }
        let at = registry.roll.next_time(id, now);
        let event = |change| who.event(at, Action::Account { account: id.to_owned(), change });
        let events: Vec<_> = changes.into_iter().map(event).collect();
        registry.commit(events.clone(), now)?;
        Ok((self.account(id).expect("just changed"), events))
    }
}

/// The details as they are stored.
fn checked(mut details: Details) -> Result<Details, String> {
    let texts = [&details.contact, &details.language, &details.declared_use];
    if texts.into_iter().flatten().any(|text| text.len() > LONGEST_DETAIL) {
        return Err("a contact, language or declared use can be at most 1,000 bytes".to_owned());
    }
    if let Some(contact) = details.contact.as_mut().filter(|text| !text.is_empty()) {
        *contact = address(contact)?.to_string();
    }
    if let Some(name) = details.language.as_mut().filter(|text| !text.is_empty()) {
        let language = name.parse::<Language>();
        *name = language
            .map_err(|_| format!("the language is en or fr, not {name:?}"))?
            .as_str()
            .to_owned();
    }
    Ok(details)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Clock, Evidence, Policy};

    #[test]
    fn a_full_roll_still_takes_a_suspension() {
        let policy =
            Policy::parse("test.toml", "[[rule]]\nname = 'a'\nlimit = '1/s'", &()).unwrap();
        let limiter = Limiter::builder(policy).clock(Clock::virtual_at(1)).build().unwrap();
        let who = Attribution::TOLLGATE;
        let filler = who.event(0, Action::Tiers { tiers: Default::default() });
        (0..MOST_ACCOUNTS)
            .for_each(|id| _ = limiter.0.registry.roll.apply(&id.to_string(), &filler));
        assert!(limiter.open_case("ada", "w", Evidence::default()).is_err());
        limiter.suspend("ada", who).unwrap();
        assert!(limiter.is_suspended("ada"));
    }
}
