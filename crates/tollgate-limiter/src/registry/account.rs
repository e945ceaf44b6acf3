//! What the events about one account add up to, in whatever order they arrived.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use tollgate_core::{algorithms::Rate, time::Millis};

use super::{Action, Attempt, Event, Notice};

/// One thing that was done to an account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    Describe(Details),
    /// With no `rate`, the tier goes back to the policy's.
    Limit {
        tier: String,
        rate: Option<Rate>,
        until: Option<Millis>,
    },
    Suspend,
    Reinstate,
    /// Opens a case, which is named after its event.
    Open {
        watch: String,
        evidence: Box<Evidence>,
    },
    /// The event's reason is the note.
    Note {
        case: String,
    },
    Dismiss {
        case: String,
    },
    /// An attempt at the email about a suspension, which is named by its event's id.
    Mail {
        suspension: String,
        to: String,
        error: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        rejected: bool,
    },
}

/// In a change, `None` leaves a detail as it is, and an empty text or a 0 clears it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Details {
    /// The technical contact's email address.
    pub contact: Option<String>,
    /// The language of emails to the contact.
    pub language: Option<String>,
    pub declared_use: Option<String>,
    /// The most requests that the account expects to make in an hour.
    pub hourly_peak: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// One sentence for the reviewer.
    pub summary: String,
    /// The period, in Unix times.
    pub from: Millis,
    pub to: Millis,
    pub counts: BTreeMap<String, u64>,
    /// Methods and targets, without credentials.
    pub samples: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Account {
    pub id: String,
    pub details: Details,
    /// By tier. Those that have expired are here too.
    pub limits: BTreeMap<String, OwnLimit>,
    /// The event that began the suspension in force.
    pub suspension: Option<Arc<Event>>,
    /// The email about that suspension.
    pub notice: Notice,
    /// Attempts at emails, over all its suspensions.
    pub(crate) mail_attempts: u32,
    /// Oldest first.
    pub cases: Vec<Case>,
}

#[derive(Clone, Debug)]
pub struct OwnLimit {
    pub rate: Rate,
    /// A Unix time.
    pub until: Option<Millis>,
    pub event: Arc<Event>,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub id: String,
    pub account: String,
    pub watch: String,
    pub opened_at: Millis,
    pub evidence: Evidence,
    pub status: CaseStatus,
    /// The event that gave it its status, unless it is open.
    pub decision: Option<Arc<Event>>,
    pub notes: Vec<Arc<Event>>,
    /// The ids that other instances gave it by opening it at the same moment.
    aliases: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseStatus {
    Open,
    Dismissed,
    Suspended,
    Reinstated,
}

impl OwnLimit {
    pub fn holds_at(&self, now: Millis) -> bool {
        self.until.is_none_or(|until| until > now)
    }
}

impl Case {
    pub fn is_named(&self, id: &str) -> bool {
        self.names().any(|own| own.eq_ignore_ascii_case(id))
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.id).chain(&self.aliases)
    }

    /// Its watch opens no other case on the account meanwhile.
    pub fn is_live(&self) -> bool {
        matches!(self.status, CaseStatus::Open | CaseStatus::Suspended)
    }
}

impl Account {
    /// One that nothing is recorded about.
    pub fn new(id: &str) -> Self {
        Self { id: id.to_owned(), ..Self::default() }
    }

    /// The account's own rate for a tier, at a Unix time.
    pub fn rate(&self, tier: &str, now: Millis) -> Option<Rate> {
        self.limits.get(tier).filter(|own| own.holds_at(now)).map(|own| own.rate)
    }

    /// Events are taken in the order of their ids.
    pub(super) fn take(&mut self, event: &Arc<Event>) {
        let Action::Account { change, .. } = &event.action else { return };
        match change {
            Change::Describe(details) => {
                self.details.update(details);
                if details.contact.is_some() {
                    self.notice.queue(event.at);
                }
            }
            Change::Limit { tier, rate: None, .. } => drop(self.limits.remove(tier)),
            Change::Limit { tier, rate: Some(rate), until } => {
                let own = OwnLimit { rate: *rate, until: *until, event: event.clone() };
                self.limits.insert(tier.clone(), own);
            }
            Change::Suspend => {
                if self.suspension.is_none() {
                    (self.suspension, self.notice) = (Some(event.clone()), Notice::default());
                    self.notice.queue(event.at);
                }
                self.notice.suspensions.push(event.id.clone());
                self.move_cases(
                    |case| case.status == CaseStatus::Open,
                    CaseStatus::Suspended,
                    event,
                );
            }
            Change::Reinstate => {
                self.suspension = None;
                self.move_cases(
                    |case| case.status == CaseStatus::Suspended,
                    CaseStatus::Reinstated,
                    event,
                );
            }
            Change::Open { watch, evidence } => self.open(watch, evidence, event),
            Change::Note { case: id } => {
                let case = self.cases.iter_mut().find(|case| case.is_named(id));
                case.into_iter().for_each(|case| case.notes.push(event.clone()));
            }
            Change::Dismiss { case: id } => {
                let is_it = |case: &Case| case.is_named(id) && case.status == CaseStatus::Open;
                self.move_cases(is_it, CaseStatus::Dismissed, event);
            }
            Change::Mail { suspension, to, error, rejected } => {
                self.mail_attempts += 1;
                if self.notice.suspensions.contains(suspension) {
                    self.notice.record(Attempt {
                        at: event.at,
                        to: to.clone(),
                        error: error.clone(),
                        is_rejected: *rejected,
                    });
                }
            }
        }
    }

    fn open(&mut self, watch: &str, evidence: &Evidence, event: &Event) {
        let id = event.short_id().to_owned();
        match self.cases.iter_mut().find(|case| case.watch == watch && case.is_live()) {
            Some(same) => same.aliases.push(id),
            None => self.cases.push(Case {
                id,
                account: self.id.clone(),
                watch: watch.to_owned(),
                opened_at: event.at,
                evidence: evidence.clone(),
                status: CaseStatus::Open,
                decision: None,
                notes: Vec::new(),
                aliases: Vec::new(),
            }),
        }
    }

    fn move_cases(&mut self, which: impl Fn(&Case) -> bool, to: CaseStatus, event: &Arc<Event>) {
        for case in self.cases.iter_mut().filter(|case| which(case)) {
            (case.status, case.decision) = (to, Some(event.clone()));
        }
    }
}

impl Details {
    fn update(&mut self, change: &Self) {
        fn set<T: Clone + Default + PartialEq>(detail: &mut Option<T>, change: &Option<T>) {
            if let Some(value) = change {
                *detail = (*value != T::default()).then(|| value.clone());
            }
        }
        set(&mut self.contact, &change.contact);
        set(&mut self.language, &change.language);
        set(&mut self.declared_use, &change.declared_use);
        set(&mut self.hourly_peak, &change.hourly_peak);
    }
}
