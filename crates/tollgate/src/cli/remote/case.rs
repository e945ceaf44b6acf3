//! `tollgate case`.

use clap::{Args, Subcommand, builder::NonEmptyStringValueParser};
use serde_json::json;

use super::{
    Remote,
    account_report::describe_act,
    login_name,
    output::{print, print_json, printable, table, time},
};
use crate::admin::wire::{
    CaseSummary, Cases, word, {self},
};

#[derive(Args)]
pub struct Case {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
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

impl Case {
    pub fn run(self) -> anyhow::Result<()> {
        let (client, by) = (self.remote.instance.client()?, login_name());
        let case: wire::Case = match self.action {
            Action::List { status, account } => {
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
            Action::Show { case } => client.get(&["cases", &case], &[])?,
            Action::Dismiss { case, reason } => {
                let body = json!({ "reason": reason, "by": by });
                client.post(&["cases", &case, "dismiss"], &[], &body)?
            }
            Action::Note { case, text } => {
                client.post(&["cases", &case, "notes"], &[], &json!({ "text": text, "by": by }))?
            }
        };
        if self.remote.json { print_json(&case) } else { print(&describe(&case)) }
    }
}

pub fn summaries<'a>(cases: impl Iterator<Item = &'a CaseSummary>) -> String {
    let row = |case: &CaseSummary| {
        [
            case.id.clone(),
            time(&case.opened_at),
            case.account.clone(),
            case.watch.clone(),
            word(case.status),
            case.summary.clone(),
        ]
    };
    table(["CASE", "OPENED", "ACCOUNT", "WATCH", "STATUS", "SUMMARY"], cases.map(row))
}

fn describe(wire::Case { head, evidence, decision, notes }: &wire::Case) -> String {
    let decision = decision.as_ref().map(|act| format!(" {}", describe_act(act)));
    let mut lines = vec![
        format!("Case {}, on account {}", head.id, head.account),
        format!("Opened at {} by the watch {}", time(&head.opened_at), head.watch),
        format!("Status: {}{}", word(head.status), decision.unwrap_or_default()),
        String::new(),
        head.summary.clone(),
        format!("From {} to {}", time(&evidence.from), time(&evidence.to)),
    ];
    lines.extend(evidence.counts.iter().map(|(name, count)| format!("  {name}: {count}")));
    lines.extend((!evidence.samples.is_empty()).then(|| "Sample requests".to_owned()));
    lines.extend(evidence.samples.iter().map(|sample| format!("  {sample}")));
    for note in notes {
        lines.extend([String::new(), format!("Note at {} by {}", time(&note.at), note.by)]);
        lines.extend(note.text.lines().map(|line| format!("  {line}")));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}
