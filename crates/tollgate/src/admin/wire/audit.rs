//! The API's answers about the audit trail.

use serde::{Deserialize, Serialize};
use tollgate_limiter::{
    Action, Change, Details, {self as limiter},
};

use super::{name, rfc_3339};

#[derive(Serialize, Deserialize)]
pub struct Event {
    pub id: String,
    pub at: String,
    pub action: String,
    pub subject: String,
    /// What changed, for people.
    pub detail: String,
    pub until: Option<String>,
    pub by: String,
    pub reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct Events {
    pub events: Vec<Event>,
    pub next_cursor: Option<String>,
}

impl From<limiter::Event> for Event {
    fn from(event: limiter::Event) -> Self {
        let (action, detail) = match &event.action {
            Action::Ban { .. } => ("ban", String::new()),
            Action::Lift { .. } => ("lift", String::new()),
            Action::Reset { .. } => ("reset", String::new()),
            Action::Raise { tier, rate: Some(rate), .. } => ("limit", format!("{tier}={rate}")),
            Action::Raise { tier, rate: None, .. } => ("remove_limit", tier.clone()),
            Action::Account { change, .. } => describe(change, event.short_id()),
            Action::Tiers { tiers } if tiers.is_empty() => ("tiers", "the policy's".to_owned()),
            Action::Tiers { tiers } => {
                let rates = tiers.iter().map(|(tier, rate)| format!("{tier}={rate}"));
                ("tiers", rates.collect::<Vec<_>>().join(", "))
            }
        };
        let (subject, until) = match event.action {
            Action::Ban { network, until, .. } => (name(network), Some(until)),
            Action::Lift { network, .. } => (name(network), None),
            Action::Raise { network, rate, until, .. } => (name(network), rate.map(|_| until)),
            Action::Account { change: Change::Limit { until, .. }, .. } => (event.subject(), until),
            _ => (event.subject(), None),
        };
        Self {
            id: event.id,
            at: rfc_3339(event.at),
            action: action.to_owned(),
            subject,
            detail,
            until: until.map(rfc_3339),
            by: event.by,
            reason: event.reason,
        }
    }
}

fn describe(change: &Change, short_id: &str) -> (&'static str, String) {
    match change {
        Change::Describe(details) => ("describe", describe_details(details)),
        Change::Limit { tier, rate: Some(rate), .. } => ("limit", format!("{tier}={rate}")),
        Change::Limit { tier, rate: None, .. } => ("remove_limit", tier.clone()),
        Change::Suspend => ("suspend", String::new()),
        Change::Reinstate => ("reinstate", String::new()),
        Change::Open { watch, evidence } => {
            ("open_case", format!("case {short_id}, {watch}: {}", evidence.summary))
        }
        Change::Note { case } => ("note", format!("case {case}")),
        Change::Dismiss { case } => ("dismiss", format!("case {case}")),
        Change::Mail { to, error: None, .. } => ("mail_sent", format!("to {to}")),
        Change::Mail { to, error: Some(why), .. } => ("mail_failed", format!("to {to}: {why}")),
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
