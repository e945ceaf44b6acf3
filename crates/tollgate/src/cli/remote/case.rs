//! `tollgate case`.

use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use serde_json::json;

use super::{
    case_report::{describe, summaries},
    client::login_name,
    instance::RemoteArgs,
};
use crate::{
    admin::wire::{CaseView, Cases},
    cli::output::{print, print_json},
};

#[derive(Args)]
pub struct CaseCommand {
    #[command(subcommand)]
    subcommand: CaseSubcommand,
    #[command(flatten)]
    remote: RemoteArgs,
}

#[derive(Subcommand)]
enum CaseSubcommand {
    /// List cases, newest first
    List {
        /// Only those with this status
        #[arg(long, value_parser = ["open", "dismissed", "suspended", "reinstated"])]
        status: Option<String>,
        /// Only this account's
        #[arg(long, value_name = "ID")]
        account: Option<String>,
    },
    /// Show a case's evidence and notes
    Show {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        case: String,
    },
    /// Close an open case, and leave its account as it is
    Dismiss {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        case: String,
        /// Why, for the audit trail
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Add a note, such as the contact's answer
    Note {
        #[arg(value_parser = NonEmptyStringValueParser::new())]
        case: String,
        text: String,
    },
}

impl CaseCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let (client, by) = (self.remote.client()?, login_name());
        let case: CaseView = match self.subcommand {
            CaseSubcommand::List { status, account } => {
                let query = [("status", status.as_deref()), ("account", account.as_deref())];
                let cases = client
                    .get_all("cases", &query, |page: Cases| (page.cases, page.next_cursor))?;
                return if self.remote.json {
                    print_json(&Cases { cases, next_cursor: None })
                } else if cases.is_empty() {
                    print("No cases.")
                } else {
                    print(&summaries(cases.iter().map(|case| &case.head)))
                };
            }
            CaseSubcommand::Show { case } => client.get(&["cases", &case], &[])?,
            CaseSubcommand::Dismiss { case, reason } => {
                let body = json!({ "reason": reason, "by": by });
                client.post(&["cases", &case, "dismiss"], &[], &body)?
            }
            CaseSubcommand::Note { case, text } => {
                client.post(&["cases", &case, "notes"], &[], &json!({ "text": text, "by": by }))?
            }
        };
        if self.remote.json { print_json(&case) } else { print(&describe(&case)) }
    }
}
