//! The API's answers about the audit trail.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tollgate_limiter::{self as limiter, Action, Change, Details};

use super::values::{NextCursor, Rfc3339, network_text, rfc_3339};

#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Event")]
pub struct EventView {
    pub id: String,
    pub at: Rfc3339,
    pub action: EventKind,
    pub subject: String,
    /// What changed, for people. It may be empty.
    pub detail: String,
    pub until: Option<Rfc3339>,
    pub by: String,
    pub reason: String,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EventKind {
    Ban,
    Lift,
    Reset,
    Describe,
    Limit,
    RemoveLimit,
    Suspend,
    Reinstate,
    OpenCase,
    Note,
    Dismiss,
    MailSent,
    MailFailed,
    Tiers,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Events {
    pub events: Vec<EventView>,
    pub next_cursor: Option<NextCursor>,
}

impl From<limiter::Event> for EventView {
    fn from(event: limiter::Event) -> Self {
        let (action, detail) = match &event.action {
            Action::Ban { .. } => (EventKind::Ban, String::new()),
            Action::Lift { .. } => (EventKind::Lift, String::new()),
            Action::Reset { .. } => (EventKind::Reset, String::new()),
            Action::Raise { tier, rate: Some(rate), .. } => {
                (EventKind::Limit, format!("{tier}={rate}"))
            }
            Action::Raise { tier, rate: None, .. } => (EventKind::RemoveLimit, tier.clone()),
            Action::Account { change, .. } => describe(change, event.short_id()),
            Action::Tiers { tiers } if tiers.is_empty() => {
                (EventKind::Tiers, "the policy's".to_owned())
            }
            Action::Tiers { tiers } => {
                let rates = tiers.iter().map(|(tier, rate)| format!("{tier}={rate}"));
                (EventKind::Tiers, rates.collect::<Vec<_>>().join(", "))
            }
        };
        let (subject, until) = match event.action {
            Action::Ban { network, until, .. } => (network_text(network), Some(until)),
            Action::Lift { network, .. } => (network_text(network), None),
            Action::Raise { network, rate, until, .. } => {
                (network_text(network), rate.map(|_| until))
            }
            Action::Account { change: Change::Limit { until, .. }, .. } => (event.subject(), until),
            _ => (event.subject(), None),
        };
        Self {
            id: event.id,
            at: rfc_3339(event.at),
            action,
            subject,
            detail,
            until: until.map(rfc_3339),
            by: event.by,
            reason: event.reason,
        }
    }
}

fn describe(change: &Change, short_id: &str) -> (EventKind, String) {
    match change {
        Change::Describe(details) => (EventKind::Describe, describe_details(details)),
        Change::Limit { tier, rate: Some(rate), .. } => {
            (EventKind::Limit, format!("{tier}={rate}"))
        }
        Change::Limit { tier, rate: None, .. } => (EventKind::RemoveLimit, tier.clone()),
        Change::Suspend => (EventKind::Suspend, String::new()),
        Change::Reinstate => (EventKind::Reinstate, String::new()),
        Change::Open { watch, evidence } => {
            (EventKind::OpenCase, format!("case {short_id}, {watch}: {}", evidence.summary))
        }
        Change::Note { case } => (EventKind::Note, format!("case {case}")),
        Change::Dismiss { case } => (EventKind::Dismiss, format!("case {case}")),
        Change::Mail { to, error: None, .. } => (EventKind::MailSent, format!("to {to}")),
        Change::Mail { to, error: Some(why), .. } => {
            (EventKind::MailFailed, format!("to {to}: {why}"))
        }
    }
}

fn describe_details(details: &Details) -> String {
    let peak = |peak: u32| if peak == 0 { String::new() } else { peak.to_string() };
    let values = [
        ("contact", details.contact.clone()),
        ("language", details.language.clone()),
        ("declared_use", details.declared_use.clone()),
        ("hourly_peak", details.hourly_peak.map(peak)),
    ];
    let changes = values.into_iter().filter_map(|(name, value)| match value?.as_str() {
        "" => Some(format!("{name} cleared")),
        value => Some(format!("{name}={value}")),
    });
    changes.collect::<Vec<_>>().join(", ")
}
