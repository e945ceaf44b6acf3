//! `tollgate account`.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::ensure;
use clap::{ArgGroup, Args, Subcommand, builder::NonEmptyStringValueParser};
use serde_json::{Value, json};
use tollgate_core::{algorithms::Rate, config::mail, time::Period};
use tollgate_limiter::MailState;

use super::{
    Remote,
    account_report::{describe, describe_list, describe_mail},
    client::Client,
    login_name,
    output::{note, print, print_json},
};
use crate::admin::wire::{
    Accounts, {self},
};

/// How long a change waits to report on the first attempt at its email.
const MAIL_WAIT: Duration = Duration::from_secs(3);
const MAIL_POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct Account {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// List the accounts that anything is recorded about
    List {
        /// Only those that are suspended
        #[arg(long)]
        suspended: bool,
    },
    /// Show an account's details, own limits, suspension and cases
    Show {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
    },
    /// Change an account's details, or give it limits of its own
    Set(Box<Set>),
    /// Refuse an account under any credential, and email its contact
    Suspend {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Why, for the email and the audit trail
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Set the technical contact first
        #[arg(long, value_name = "EMAIL", value_parser = contact)]
        contact: Option<String>,
    },
    /// End a suspension
    Reinstate {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        id: String,
        /// Why, for the audit trail
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
}

#[derive(Args)]
#[command(group(ArgGroup::new("change").required(true).multiple(true)))]
struct Set {
    /// The user's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
    /// A rate of its own for a tier, such as read_min=600/min; may be repeated
    #[arg(long, group = "change", value_name = "TIER=RATE", value_parser = tier_and_rate)]
    limit: Vec<(String, Rate)>,
    /// How long those rates hold, such as 30d [default: for good]
    #[arg(long = "for", value_name = "TIME", requires = "limit")]
    lasting: Option<Period>,
    /// Go back to the policy's rate for a tier; may be repeated
    #[arg(long, group = "change", value_name = "TIER")]
    remove_limit: Vec<String>,
    /// The technical contact; '' clears it
    #[arg(long, group = "change", value_name = "EMAIL", value_parser = contact)]
    contact: Option<String>,
    /// The language of emails to the contact; '' goes back to the policy's
    #[arg(long, group = "change", value_name = "en|fr")]
    language: Option<String>,
    /// What the account says that it uses the API for; '' clears it
    #[arg(long = "use", alias = "declared-use", group = "change", value_name = "TEXT")]
    declared_use: Option<String>,
    /// The most requests that it expects to make in an hour; 0 clears it
    #[arg(long = "peak", alias = "hourly-peak", group = "change", value_name = "COUNT")]
    hourly_peak: Option<u32>,
    /// Why, for the audit trail
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

pub fn tier_and_rate(text: &str) -> Result<(String, Rate), String> {
    let (tier, rate) = text.split_once('=').ok_or("write TIER=RATE, such as read_min=600/min")?;
    Ok((tier.trim().to_owned(), rate.parse()?))
}

/// `--limit` and `--remove-limit`, as the API takes them.
pub fn limit_changes<'a>(
    given: &'a [(String, Rate)],
    removed: &'a [String],
) -> anyhow::Result<BTreeMap<&'a String, Option<&'a Rate>>> {
    let given = given.iter().map(|(tier, rate)| (tier, Some(rate)));
    let mut limits = BTreeMap::new();
    for (tier, rate) in given.chain(removed.iter().map(|tier| (tier, None))) {
        ensure!(limits.insert(tier, rate).is_none(), "the tier {tier:?} is named twice");
    }
    Ok(limits)
}

fn contact(text: &str) -> Result<String, String> {
    if text.is_empty() { Ok(String::new()) } else { Ok(mail::address(text)?.to_string()) }
}

impl Account {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.instance.client()?;
        let account = match self.action {
            Action::List { suspended } => {
                let query = [("suspended", suspended.then_some("true"))];
                let accounts = client.get_all("accounts", &query, |page: Accounts| {
                    (page.accounts, page.next_cursor)
                })?;
                let all = Accounts { accounts, next_cursor: None };
                return if self.remote.json {
                    print_json(&all)
                } else {
                    print(&describe_list(&all))
                };
            }
            Action::Show { id } => show(&client, &id)?,
            Action::Set(set) => change(&client, &set.id, None, set.body()?)?,
            Action::Suspend { id, reason, contact } => {
                // The suspension will then be refused, and must leave the contact as it was.
                if contact.is_some() && show(&client, &id)?.suspension.is_none() {
                    change(&client, &id, None, json!({ "contact": contact, "reason": reason }))?;
                }
                change(&client, &id, Some("suspend"), json!({ "reason": reason }))?
            }
            Action::Reinstate { id, reason } => {
                change(&client, &id, Some("reinstate"), json!({ "reason": reason }))?
            }
        };
        if let Some(wire::Suspension { enforced, mail, .. }) = &account.suspension {
            if !enforced {
                note("the policy's mode is not `enforce`, so the suspension refuses nobody");
            }
            if self.remote.json && mail.problem.is_some() {
                note(&format!("the email is {}", describe_mail(mail)));
            }
        }
        if self.remote.json { print_json(&account) } else { print(&describe(&account)) }
    }
}

impl Set {
    fn body(&self) -> anyhow::Result<Value> {
        Ok(json!({
            "limits": limit_changes(&self.limit, &self.remove_limit)?,
            "for": self.lasting.map(|period| period.to_string()),
            "contact": self.contact,
            "language": self.language,
            "declared_use": self.declared_use,
            "hourly_peak": self.hourly_peak,
            "reason": self.reason,
        }))
    }
}

fn show(client: &Client, id: &str) -> anyhow::Result<wire::Account> {
    client.get(&["accounts", "-"], &[("id", Some(id))])
}

fn change(
    client: &Client,
    id: &str,
    verb: Option<&str>,
    mut body: Value,
) -> anyhow::Result<wire::Account> {
    body["by"] = json!(login_name());
    let path: Vec<_> = ["accounts", "-"].into_iter().chain(verb).collect();
    let mut account: wire::Account = client.post(&path, &[("id", Some(id))], &body)?;
    let is_queued = |suspension: &wire::Suspension| suspension.mail.state == MailState::Queued;
    let start = Instant::now();
    while account.suspension.as_ref().is_some_and(is_queued) && start.elapsed() < MAIL_WAIT {
        std::thread::sleep(MAIL_POLL);
        // The change is made, whatever becomes of this look.
        let Ok(newer) = show(client, id) else { break };
        account = newer;
    }
    Ok(account)
}
