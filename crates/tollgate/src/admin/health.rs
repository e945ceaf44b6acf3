//! How each part of an instance is doing, in words.

use serde::Serialize;
use tollgate_core::time::MINUTE;
use tollgate_limiter::{Limiter, MailState};

use super::Status;

#[derive(Serialize)]
pub struct Part {
    name: &'static str,
    state: State,
    detail: String,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Ok,
    Problem,
    Off,
}

fn part(name: &'static str, problem: Option<String>, if_well: &str) -> Part {
    match problem {
        Some(detail) => Part { name, state: State::Problem, detail },
        None => Part { name, state: State::Ok, detail: if_well.to_owned() },
    }
}

fn unused(name: &'static str) -> Part {
    Part { name, state: State::Off, detail: "Not in the policy".to_owned() }
}

pub fn of(status: &Status) -> Vec<Part> {
    let store = match status.limiter.store_status() {
        Some(store) => {
            let extent = if store.slots_down > 0 { "Partly down: " } else { "" };
            let problem = store.problem.map(|why| format!("{extent}{why}")).or(store.eviction);
            part("store", problem, "Redis, shared by all instances")
        }
        None => part("store", None, "This instance's memory"),
    };
    let failed_save = status.trends.lock().last_failed_save.filter(|at| at + MINUTE > status.now());
    let failed_save = failed_save.map(|_| "A save failed in the last minute; see the log".into());
    let failed_reload = status
        .loading
        .lock()
        .error
        .as_ref()
        .map(|why| format!("The last reload failed, and the old policy stays in force: {why}"));
    let mut parts = vec![
        store,
        part("state folder", failed_save, "No save has failed in the last minute"),
        part("policy", failed_reload, "In force as written"),
        mail(&status.limiter),
    ];
    let layers = status.layers.reports();
    parts.extend(["refusal_log", "nftables", "cloudflare"].map(|name| {
        let layer = layers.iter().find(|layer| layer.name == name);
        layer.map_or_else(|| unused(name), |layer| part(name, layer.problem.clone(), "Up to date"))
    }));
    parts
}

fn mail(limiter: &Limiter) -> Part {
    if !limiter.engine().policy().sends_mail() {
        return unused("mail");
    }
    let problem = limiter.suspended_accounts().iter().find_map(|account| {
        let why = match limiter.mail_state(account)? {
            MailState::Retrying | MailState::Rejected => {
                account.notice.last_failure.as_ref()?.error.as_deref()?
            }
            state @ (MailState::NoContact | MailState::Expired) => {
                crate::integrations::mail::obstacle(state)?
            }
            _ => return None,
        };
        Some(format!("The email about the suspension of {} is not sent: {why}", account.id))
    });
    part("mail", problem, "No email is failing")
}
