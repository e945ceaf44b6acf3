//! `tollgate audit`.

use std::num::NonZeroUsize;

use clap::Args;

use super::instance::RemoteArgs;
use crate::{
    admin::{
        LARGEST_PAGE,
        wire::{EventView, Events, variant_name},
    },
    cli::output::{note, print, print_json, table, time},
};

#[derive(Args)]
pub struct AuditCommand {
    /// Only this address, range or user
    subject: Option<String>,
    /// The most events to show, newest first
    #[arg(long, default_value = "100", value_name = "COUNT")]
    limit: NonZeroUsize,
    #[command(flatten)]
    remote: RemoteArgs,
}

impl AuditCommand {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.client()?;
        let mut all = Events { events: Vec::new(), next_cursor: None };
        while all.events.len() < self.limit.get() {
            let size = (self.limit.get() - all.events.len()).min(LARGEST_PAGE).to_string();
            let query = [
                ("subject", self.subject.as_deref()),
                ("limit", Some(&size)),
                ("cursor", all.next_cursor.as_ref().map(|next| next.0.as_str())),
            ];
            let page: Events = client.get(&["audit"], &query)?;
            all.events.extend(page.events);
            all.next_cursor = page.next_cursor;
            if all.next_cursor.is_none() {
                break;
            }
        }
        if self.remote.json {
            print_json(&all)?;
        } else if all.events.is_empty() {
            print("No events.")?;
        } else {
            let heads = ["TIME", "ACTION", "SUBJECT", "UNTIL", "BY", "REASON", "DETAIL"];
            print(&table(heads, all.events.iter().map(row)))?;
        }
        if all.next_cursor.is_some() {
            note("there are older events; a higher --limit shows them");
        }
        Ok(())
    }
}

fn row(event: &EventView) -> [String; 7] {
    [
        time(&event.at),
        variant_name(event.action),
        event.subject.clone(),
        event.until.as_deref().map_or_else(|| "-".to_owned(), time),
        event.by.clone(),
        event.reason.clone(),
        event.detail.clone(),
    ]
}
