//! `tollgate account`.

use std::time::{Duration, Instant};

use anyhow::Error;
use clap::{ArgGroup, Args, Subcommand, builder::NonEmptyStringValueParser};
use serde_json::{Value, json};
use tollgate_core::{algorithms::Rate, config::mail, time::Period};
use tollgate_limiter::MailState;

use super::{
    account_report::{describe, describe_list, describe_mail},
    client::{AdminClient, login_name},
    instance::RemoteArgs,
    limits::{limit_changes, tier_and_rate},
};
use crate::{
    admin::wire::{AccountView, Accounts, SuspensionView},
    cli::output::{note, print, print_json},
};

/// How long a change waits to report on the first attempt at its email.
const MAIL_WAIT: Duration = Duration::from_secs(3);
const MAIL_POLL: Duration = Duration::from_millis(50);

#[derive(Args)]
pub struct AccountCommand {
    #[command(subcommand)]
    subcommand: AccountSubcommand,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Subcommand)]
enum AccountSubcommand {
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
    Set(Box<SetArgs>),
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
struct SetArgs {
    /// The user's id
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    id: String,
    /// A rate of its own for a tier, such as read_min=600/min; may be repeated
    #[arg(long, group = "change", value_name = "TIER=RATE", value_parser = tier_and_rate)]
    limit: Vec<(String, Rate)>,
    /// How long those rates hold, such as 30d [default: for good]
    #[arg(long = "for", value_name = "TIME", requires = "limit")]
    duration: Option<Period>,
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

fn contact(text: &str) -> anyhow::Result<String> {
    if text.is_empty() {
        Ok(String::new())
    } else {
        Ok(mail::address(text).map_err(Error::msg)?.to_string())
    }
}

impl AccountCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.client()?;
        let account = match self.subcommand {
            AccountSubcommand::List { suspended } => {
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
            AccountSubcommand::Show { id } => show(&client, &id)?,
            AccountSubcommand::Set(set) => change(&client, &set.id, None, set.body()?)?,
            AccountSubcommand::Suspend { id, reason, contact } => {
                // The suspension will then be refused, and must leave the contact as it was.
                if contact.is_some() && show(&client, &id)?.suspension.is_none() {
                    change(&client, &id, None, json!({ "contact": contact, "reason": reason }))?;
                }
                change(&client, &id, Some("suspend"), json!({ "reason": reason }))?
            }
            AccountSubcommand::Reinstate { id, reason } => {
                change(&client, &id, Some("reinstate"), json!({ "reason": reason }))?
            }
        };
        if let Some(SuspensionView { enforced, mail, .. }) = &account.suspension {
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

impl SetArgs {
    fn body(&self) -> anyhow::Result<Value> {
        Ok(json!({
            "limits": limit_changes(&self.limit, &self.remove_limit)?,
            "for": self.duration.map(|period| period.to_string()),
            "contact": self.contact,
            "language": self.language,
            "declared_use": self.declared_use,
            "hourly_peak": self.hourly_peak,
            "reason": self.reason,
        }))
    }
}

fn show(client: &AdminClient, id: &str) -> anyhow::Result<AccountView> {
    client.get(&["accounts", "-"], &[("id", Some(id))])
}

fn change(
    client: &AdminClient,
    id: &str,
    verb: Option<&str>,
    mut body: Value,
) -> anyhow::Result<AccountView> {
    body["by"] = json!(login_name());
    let path: Vec<_> = ["accounts", "-"].into_iter().chain(verb).collect();
    let mut account: AccountView = client.post(&path, &[("id", Some(id))], &body)?;
    let is_queued = |suspension: &SuspensionView| suspension.mail.state == MailState::Queued;
    let start = Instant::now();
    while account.suspension.as_ref().is_some_and(is_queued) && start.elapsed() < MAIL_WAIT {
        std::thread::sleep(MAIL_POLL);
        // The change is made, whatever becomes of this look.
        let Ok(newer) = show(client, id) else { break };
        account = newer;
    }
    Ok(account)
}
