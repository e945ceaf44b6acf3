//! Watching accounts for abuse, away from requests.
//!
//! A request leaves a note in the inbox. A round adds the notes to each account's record, swaps
//! the records that have moved enough with other instances, and judges them.

mod inbox;
mod judge;
mod posts;
mod record;
mod round;
mod saved;
mod table;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::broadcast;
use tollgate_core::{
    Policy, Request, Verdict,
    time::{MINUTE, Millis},
};

use self::{inbox::Inbox, table::Table};
use crate::{Case, Limiter};

const ROUND_EVERY: Duration = Duration::from_millis(500);
const SAVE_EVERY: Millis = MINUTE;
const QUEUED_CASES: usize = 1024;

/// Outlives reloads.
pub(crate) struct Watcher {
    inbox: Inbox,
    /// Held for a whole round.
    table: Mutex<Table>,
    opened: broadcast::Sender<Case>,
    accounts: AtomicU64,
    evictions: AtomicU64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchStatus {
    /// Accounts with a record in memory.
    pub accounts: u64,
    /// Requests that went unseen because the inbox was full.
    pub dropped: u64,
    /// Records that were forgotten because the table was full.
    pub evictions: u64,
}

impl Default for Watcher {
    fn default() -> Self {
        Self {
            inbox: Inbox::default(),
            table: Table::new().into(),
            opened: broadcast::Sender::new(QUEUED_CASES),
            accounts: 0.into(),
            evictions: 0.into(),
        }
    }
}

impl Watcher {
    /// Takes note of a user's request that was let through, at a Unix time. `has_token` says
    /// that it came with a verified JWT.
    #[inline]
    pub fn observe(
        &self,
        policy: &Policy,
        request: &Request,
        verdict: &Verdict,
        has_token: bool,
        now: Millis,
    ) {
        if policy.is_watching(&verdict.matched().client) {
            self.inbox.note(policy, request, verdict.matched(), has_token, now);
        }
    }
}

impl Limiter {
    /// Shows the watches the requests since the last round, and returns the cases that they open.
    /// On the system clock this happens by itself. It waits for the disk and the store.
    pub fn run_watches(&self) -> Vec<Case> {
        let engine = self.engine();
        let watcher = &engine.lasting.watcher;
        let mut table = watcher.table.lock();
        let cases = round::run(self, engine.policy(), &watcher.inbox, &mut table);
        watcher.accounts.store(table.records.len() as u64, Relaxed);
        watcher.evictions.store(table.evictions, Relaxed);
        cases.iter().for_each(|case| drop(watcher.opened.send(case.clone())));
        cases
    }

    /// The cases that this instance's watches open from now on.
    pub fn opened_cases(&self) -> broadcast::Receiver<Case> {
        self.engine().lasting.watcher.opened.subscribe()
    }

    pub fn watch_status(&self) -> WatchStatus {
        let engine = self.engine();
        let watcher = &engine.lasting.watcher;
        WatchStatus {
            accounts: watcher.accounts.load(Relaxed),
            dropped: watcher.inbox.dropped(),
            evictions: watcher.evictions.load(Relaxed),
        }
    }

    /// Writes the records to the state folder, if there is one and they have changed.
    pub(crate) fn save_watches(&self) -> Result<(), crate::StateError> {
        let Some(state) = &self.0.state else { return Ok(()) };
        let engine = self.engine();
        let watcher = &engine.lasting.watcher;
        let mut table = watcher.table.lock();
        round::take_in(engine.policy(), &watcher.inbox, &mut table);
        saved::write(state, &mut table)
    }
}

/// The thread ends soon after the limiter is dropped.
pub(crate) fn start(limiter: &Limiter) -> Result<(), crate::StartError> {
    if let Some(state) = &limiter.0.state {
        // With other instances, the look waits for news of what was decided meanwhile.
        let waiting_since = if limiter.0.sync.is_some() { limiter.unix_now() } else { 0 };
        saved::read(state, &mut limiter.engine().lasting.watcher.table.lock(), waiting_since)?;
    }
    if limiter.clock().is_virtual() {
        return Ok(());
    }
    let shared = Arc::downgrade(&limiter.0);
    let mut next_save = limiter.clock().now() + SAVE_EVERY;
    let work = move || {
        loop {
            thread::sleep(ROUND_EVERY);
            let Some(limiter) = shared.upgrade().map(Limiter) else { return };
            limiter.run_watches();
            if limiter.clock().now() >= next_save {
                next_save = limiter.clock().now() + SAVE_EVERY;
                if let Err(why) = limiter.save_watches() {
                    tracing::error!("{why}; watching goes on, and saving is retried");
                }
            }
        }
    };
    thread::Builder::new()
        .name("tollgate-watch".to_owned())
        .spawn(work)
        .map(drop)
        .map_err(crate::StartError::Thread)
}
