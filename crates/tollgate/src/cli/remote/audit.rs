//! `tollgate audit`.

use std::num::NonZeroUsize;

use clap::Args;

use super::{
    Remote,
    output::{note, print, print_json, table, time},
};
use crate::admin::{
    LARGEST_PAGE,
    wire::{Event, Events},
};

#[derive(Args)]
pub struct Audit {
    /// Only this address, range or user
    subject: Option<String>,
    /// The most events to show, newest first
    #[arg(long, default_value = "100", value_name = "COUNT")]
    limit: NonZeroUsize,
    #[command(flatten)]
    remote: Remote,
}

impl Audit {
    pub fn run(self) -> anyhow::Result<()> {
        let client = self.remote.instance.client()?;
        let mut all = Events { events: Vec::new(), next_cursor: None };
        while all.events.len() < self.limit.get() {
            let size = (self.limit.get() - all.events.len()).min(LARGEST_PAGE).to_string();
            let query = [
                ("subject", self.subject.as_deref()),
                ("limit", Some(&size)),
                ("cursor", all.next_cursor.as_deref()),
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

fn row(event: &Event) -> [String; 7] {
    [
        time(&event.at),
        event.action.clone(),
        event.subject.clone(),
        event.until.as_deref().map_or_else(|| "-".to_owned(), time),
        event.by.clone(),
        event.reason.clone(),
        event.detail.clone(),
    ]
}
