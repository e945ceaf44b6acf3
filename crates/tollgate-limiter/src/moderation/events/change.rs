//! What an event can do to an account.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tollgate_core::{algorithms::Rate, time::Millis};

/// One thing that was done to an account.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub enum Change {
    /// Sets or clears details.
    Describe(Details),
    /// With no `rate`, the tier goes back to the policy's.
    Limit {
        /// The tier's name.
        tier: String,
        /// The account's own rate.
        rate: Option<Rate>,
        /// The Unix time when the rate ends, if it does.
        until: Option<Millis>,
    },
    /// Begins a suspension.
    Suspend,
    /// Ends a suspension.
    Reinstate,
    /// Opens a case, which is named after its event.
    Open {
        /// The name of the watch that opens it.
        watch: String,
        /// What the watch saw.
        evidence: Box<Evidence>,
    },
    /// The event's reason is the note.
    Note {
        /// The case's id.
        case: String,
    },
    /// Closes an open case.
    Dismiss {
        /// The case's id.
        case: String,
    },
    /// An attempt at the email about a suspension, which is named by its event's id.
    Mail {
        /// The id of the suspension's event.
        suspension: String,
        /// The address that it was sent to.
        to: String,
        /// `None` if the mail server took it.
        error: Option<String>,
        /// The address was refused, so waiting would not help.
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
    /// What the account says that it uses the API for.
    pub declared_use: Option<String>,
    /// The most requests that the account expects to make in an hour.
    pub hourly_peak: Option<u32>,
}

/// What a watch saw when it opened a case.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// One sentence for the reviewer.
    pub summary: String,
    /// The period, in Unix times.
    pub from: Millis,
    /// The end of that period.
    pub to: Millis,
    /// The figures behind the summary, by name.
    pub counts: BTreeMap<String, u64>,
    /// Methods and targets, without credentials.
    pub samples: Vec<String>,
}

impl Details {
    pub(crate) fn update(&mut self, change: &Self) {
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
