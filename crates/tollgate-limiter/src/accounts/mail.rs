//! The queue of emails about suspensions: what is due, who sends it, and how that went.

use std::{sync::Arc, time::Duration};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use tollgate_core::rules::Mode;

use crate::{Account, Action, Attribution, Change, ChangeError, Limiter};

/// A sender must give up on an attempt by then.
pub const MAIL_TIMEOUT: Duration = Duration::from_secs(60);
/// Outlasts an attempt and the news of it. After this, another instance takes over.
const LEASE: Duration = MAIL_TIMEOUT.saturating_mul(2);
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
/// In characters. A mail server's answer can be of any length.
const LONGEST_ERROR: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MailState {
    Queued,
    Retrying,
    /// The mail server refused the address. Only new settings or a new contact can mend that.
    Rejected,
    Sent,
    NoContact,
    /// The policy has no `[mail]`.
    NotConfigured,
    /// The policy's mode refuses nobody, so there is nothing to announce.
    NotEnforced,
    Expired,
}

impl MailState {
    pub fn is_pending(self) -> bool {
        matches!(self, Self::Queued | Self::Retrying)
    }

    /// Whether an attempt can be claimed. A rejected email is worth one after the settings change.
    pub fn is_sendable(self) -> bool {
        self.is_pending() || self == Self::Rejected
    }
}

/// Why an attempt at an email failed.
#[derive(Clone, Debug)]
pub struct MailFailure {
    pub why: String,
    /// The address was refused, so waiting would not help.
    pub is_rejected: bool,
}

impl Limiter {
    pub fn suspended_accounts(&self) -> Vec<Arc<Account>> {
        self.0.registry.roll.suspended()
    }

    /// Where the email about the account's suspension stands. `None` if it is not suspended.
    pub fn mail_state(&self, account: &Account) -> Option<MailState> {
        account.suspension.as_ref()?;
        let (engine, notice) = (self.engine(), &account.notice);
        Some(match account.details.contact.as_deref() {
            contact if notice.delivery(contact).is_some() => MailState::Sent,
            _ if !engine.policy().sends_mail() => MailState::NotConfigured,
            None => MailState::NoContact,
            _ if notice.has_expired(self.unix_now()) => MailState::Expired,
            _ if engine.policy().mode() != Mode::Enforce => MailState::NotEnforced,
            _ if notice.is_rejected() => MailState::Rejected,
            _ if notice.failures > 0 => MailState::Retrying,
            _ => MailState::Queued,
        })
    }

    /// Asks to make the next attempt at the account's email. Returns the account as it now stands,
    /// unless another instance has the attempt or the email is no longer wanted.
    pub async fn claim_mail(&self, account: &Account) -> Result<Option<Arc<Account>>, ChangeError> {
        if self.0.sync.is_some() {
            // Each attempt has its own name, so its outcome frees the next with no release.
            let id = utf8_percent_encode(&account.id, NON_ALPHANUMERIC);
            let name = format!("mail:{}:{id}", account.mail_attempts);
            let answer = self.0.registry.claims.ask(name, LEASE.as_millis() as u64);
            match tokio::time::timeout(CLAIM_TIMEOUT, answer).await {
                Ok(Ok(true)) => {}
                Ok(Ok(false)) => return Ok(None),
                _ => return Err(ChangeError::Store("it did not answer".to_owned())),
            }
        }
        Ok(self.account(&account.id).filter(|now| {
            now.mail_attempts == account.mail_attempts
                && self.mail_state(now).is_some_and(MailState::is_sendable)
        }))
    }

    /// Takes the account that [`claim_mail`](Self::claim_mail) gave. It waits for the disk.
    pub fn record_mail(&self, account: &Account, failure: Option<&MailFailure>) {
        let (Some(suspension), Some(to)) = (&account.suspension, &account.details.contact) else {
            return;
        };
        let change = Change::Mail {
            suspension: suspension.id.clone(),
            to: to.clone(),
            error: failure.map(|failure| failure.why.chars().take(LONGEST_ERROR).collect()),
            rejected: failure.is_some_and(|failure| failure.is_rejected),
        };
        let (registry, now) = (&self.0.registry, self.unix_now());
        let event = Attribution::TOLLGATE.event(
            registry.roll.next_time(&account.id, now),
            Action::Account { account: account.id.clone(), change },
        );
        // Even if the disk fails, it must not be sent again.
        if registry.commit(vec![event.clone()], now).is_err() {
            registry.commit_later(vec![event], now);
        }
    }
}
