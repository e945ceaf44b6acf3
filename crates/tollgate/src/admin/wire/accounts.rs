//! The API's answers about accounts and cases.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_core::rules::Mode;
use tollgate_limiter::{
    CaseStatus, Limiter, MailState, {self as limiter},
};

use super::rfc_3339;

#[derive(Serialize, Deserialize)]
pub struct Account {
    pub id: String,
    pub contact: Option<String>,
    pub language: Option<String>,
    pub declared_use: Option<String>,
    pub hourly_peak: Option<u32>,
    pub limits: Vec<OwnLimit>,
    pub suspension: Option<Suspension>,
    /// Newest first.
    pub cases: Vec<CaseSummary>,
}

#[derive(Serialize, Deserialize)]
pub struct Accounts {
    pub accounts: Vec<Account>,
    pub next_cursor: Option<String>,
}

/// When something was done, by whom and why.
#[derive(Serialize, Deserialize)]
pub struct Act {
    pub at: String,
    pub by: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct OwnLimit {
    pub tier: String,
    pub rate: String,
    pub until: Option<String>,
    #[serde(flatten)]
    pub act: Act,
}

#[derive(Serialize, Deserialize)]
pub struct Suspension {
    #[serde(flatten)]
    pub act: Act,
    /// False unless the policy's mode is `enforce`.
    pub enforced: bool,
    pub mail: Mail,
}

#[derive(Serialize, Deserialize)]
pub struct Mail {
    pub state: MailState,
    pub to: Option<String>,
    pub sent_at: Option<String>,
    pub failures: u32,
    pub retry_at: Option<String>,
    /// Why it has not been sent.
    pub problem: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct CaseSummary {
    pub id: String,
    pub account: String,
    pub watch: String,
    pub status: CaseStatus,
    pub opened_at: String,
    pub summary: String,
}

#[derive(Serialize, Deserialize)]
pub struct Case {
    #[serde(flatten)]
    pub head: CaseSummary,
    pub evidence: Evidence,
    pub decision: Option<Act>,
    pub notes: Vec<Note>,
}

#[derive(Serialize, Deserialize)]
pub struct Cases {
    pub cases: Vec<Case>,
    pub next_cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub from: String,
    pub to: String,
    pub counts: BTreeMap<String, u64>,
    pub samples: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Note {
    pub at: String,
    pub by: String,
    pub text: String,
}

impl Account {
    pub fn of(account: &limiter::Account, limiter: &Limiter) -> Self {
        let now = limiter.clock().unix_now();
        let limits = account.limits.iter().filter(|(_, own)| own.holds_at(now));
        let limits = limits.map(|(tier, own)| OwnLimit {
            tier: tier.clone(),
            rate: own.rate.to_string(),
            until: own.until.map(rfc_3339),
            act: Act::of(&own.event),
        });
        let limiter::Details { contact, language, declared_use, hourly_peak } =
            account.details.clone();
        Self {
            id: account.id.clone(),
            contact,
            language,
            declared_use,
            hourly_peak,
            limits: limits.collect(),
            suspension: Suspension::of(account, limiter),
            cases: account.cases.iter().rev().map(CaseSummary::of).collect(),
        }
    }
}

impl Act {
    fn of(event: &limiter::Event) -> Self {
        Self { at: rfc_3339(event.at), by: event.by.clone(), reason: event.reason.clone() }
    }
}

impl Suspension {
    pub fn of(account: &limiter::Account, limiter: &Limiter) -> Option<Self> {
        let (state, notice) = (limiter.mail_state(account)?, &account.notice);
        let contact = &account.details.contact;
        let delivery = notice.delivery(contact.as_deref());
        let problem = match crate::integrations::mail::obstacle(state) {
            Some(obstacle) => Some(obstacle.to_owned()),
            None if state == MailState::Sent => None,
            None if limiter.store_status().is_some_and(|store| store.problem.is_some()) => {
                Some("it waits for the shared store".to_owned())
            }
            None => notice.last_failure.as_ref().and_then(|failure| failure.error.clone()),
        };
        Some(Self {
            act: Act::of(account.suspension.as_ref()?),
            enforced: limiter.engine().policy().mode() == Mode::Enforce,
            mail: Mail {
                state,
                to: delivery.map(|delivery| &delivery.to).or(contact.as_ref()).cloned(),
                sent_at: delivery.map(|delivery| rfc_3339(delivery.at)),
                failures: notice.failures,
                retry_at: notice.retry_at().filter(|_| state.is_pending()).map(rfc_3339),
                problem,
            },
        })
    }
}

impl CaseSummary {
    fn of(case: &limiter::Case) -> Self {
        Self {
            id: case.id.clone(),
            account: case.account.clone(),
            watch: case.watch.clone(),
            status: case.status,
            opened_at: rfc_3339(case.opened_at),
            summary: case.evidence.summary.clone(),
        }
    }
}

impl From<limiter::Case> for Case {
    fn from(case: limiter::Case) -> Self {
        let notes = case.notes.iter().map(|note| Act::of(note));
        Self {
            head: CaseSummary::of(&case),
            decision: case.decision.as_deref().map(Act::of),
            notes: notes.map(|Act { at, by, reason }| Note { at, by, text: reason }).collect(),
            evidence: Evidence {
                from: rfc_3339(case.evidence.from),
                to: rfc_3339(case.evidence.to),
                counts: case.evidence.counts,
                samples: case.evidence.samples,
            },
        }
    }
}

/// A state's name in the API.
pub fn word(state: impl Serialize) -> String {
    serde_json::to_value(state)
        .ok()
        .and_then(|name| Some(name.as_str()?.to_owned()))
        .expect("a name")
}
