//! Durable state: a set of events, kept on disk and shared through the store.
//!
//! The events are the audit trail, and the bans and accounts are what they add up to. Every instance
//! holds them all, so checking a ban costs no trip, and any instance can refill a flushed store.

mod account;
mod book;
mod claims;
mod disk;
mod event;
#[cfg(test)]
mod merging_tests;
mod notice;
mod raises;
mod roll;
mod strikes;

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use ipnet::IpNet;
use parking_lot::{Condvar, Mutex};
use tokio::sync::{mpsc, watch};
use tollgate_core::{algorithms::Rate, config::BanSettings, time::Millis};

pub use self::{
    account::{Account, Case, CaseStatus, Change, Details, Evidence, OwnLimit},
    book::Ban,
    event::{Action, ClientId, Event, network_name},
    notice::{Attempt, Notice},
};
use self::{book::Book, claims::Claims, raises::Raises, roll::Roll, strikes::Strikes};
pub(crate) use self::{
    claims::Claim,
    disk::{Disk, OpenError},
    raises::LONGEST_RAISE,
};

/// Each takes about 400 bytes of memory.
pub(crate) const MOST_BANS: usize = 1_000_000;

/// Bans that have ended, and are kept because they make the next one longer.
const MOST_ENDED_BANS: usize = 1_000_000;

pub(crate) const MOST_ACCOUNTS: usize = 200_000;

pub(crate) const MOST_RAISED: usize = 10_000;

/// Who an automatic change is by.
pub(crate) const TOLLGATE: &str = "tollgate";

pub(crate) struct Registry {
    pub book: Book,
    pub roll: Roll,
    pub raises: Raises,
    /// The latest `Action::Tiers`.
    pub site_tiers: Mutex<Option<Arc<Event>>>,
    pub strikes: Strikes,
    pub claims: Claims,
    pub disk: Mutex<Disk>,
    /// In force, and not on disk yet.
    unsaved: Mutex<Vec<Arc<Event>>>,
    has_unsaved: Condvar,
    /// Held while a ban is earned, so that parallel refusals earn one.
    sentencing: Mutex<()>,
    pub changes: watch::Sender<()>,
    pub account_changes: watch::Sender<()>,
    /// Where news for other instances goes, with a shared store.
    pub outbox: OnceLock<Outbox>,
}

pub(crate) struct Outbox {
    pub events: mpsc::UnboundedSender<Arc<Event>>,
    pub strikes: mpsc::Sender<IpNet>,
}

impl Registry {
    pub fn load(mut disk: Disk, now: Millis) -> rusqlite::Result<Self> {
        let mut events: Vec<_> =
            disk.mattering(now, MOST_ENDED_BANS)?.into_iter().map(Arc::new).collect();
        // An account is added up afresh for each event that comes out of order.
        events.sort_by(|a, b| a.id.cmp(&b.id));
        let strikes = disk.take_strikes()?;
        let registry = Self {
            book: Book::default(),
            roll: Roll::default(),
            raises: Raises::default(),
            site_tiers: Mutex::default(),
            strikes: Strikes::new(),
            claims: Claims::new(),
            disk: disk.into(),
            unsaved: Mutex::default(),
            has_unsaved: Condvar::new(),
            sentencing: Mutex::new(()),
            changes: watch::Sender::new(()),
            account_changes: watch::Sender::new(()),
            outbox: OnceLock::new(),
        };
        registry.apply(&events, now);
        strikes
            .into_iter()
            .for_each(|(network, at)| _ = registry.strikes.add(network, Millis::MAX, at));
        Ok(registry)
    }

    pub fn site_tiers(&self) -> BTreeMap<String, Rate> {
        match self.site_tiers.lock().as_ref().map(|event| &event.action) {
            Some(Action::Tiers { tiers }) => tiers.clone(),
            _ => BTreeMap::new(),
        }
    }

    /// Stores events, and only then puts them in force and shares them.
    pub fn commit(&self, events: Vec<Arc<Event>>, now: Millis) -> rusqlite::Result<()> {
        self.disk.lock().insert(&events)?;
        self.apply(&events, now);
        self.share(events);
        Ok(())
    }

    /// Puts events in force and shares them without waiting for the disk.
    pub fn commit_later(&self, events: Vec<Arc<Event>>, now: Millis) {
        self.save_later(&events);
        self.apply(&events, now);
        self.share(events);
    }

    /// Takes in other instances' events, and returns those that are new here.
    pub fn ingest(&self, events: Vec<Arc<Event>>, now: Millis) -> Vec<Arc<Event>> {
        self.apply(&events, now);
        let stored = self.disk.lock().insert(&events);
        match stored {
            Ok(is_new) => events
                .into_iter()
                .zip(is_new)
                .filter_map(|(event, is_new)| is_new.then_some(event))
                .collect(),
            Err(_) => {
                self.save_later(&events);
                events
            }
        }
    }

    fn apply(&self, events: &[Arc<Event>], now: Millis) {
        let (mut has_new_bans, mut has_new_accounts) = (false, false);
        for event in events {
            match &event.action {
                Action::Ban { network, .. } | Action::Lift { network, .. } => {
                    if self.book.apply(event.clone(), now) {
                        self.strikes.clear(*network);
                        has_new_bans = true;
                    }
                }
                Action::Account { account, .. } => {
                    has_new_accounts |= self.roll.apply(account, event)
                }
                Action::Tiers { .. } => {
                    let mut latest = self.site_tiers.lock();
                    if latest.as_ref().is_none_or(|latest| latest.id < event.id) {
                        *latest = Some(event.clone());
                    }
                }
                Action::Raise { .. } => self.raises.apply(event, now),
                Action::Reset { .. } => {}
            }
        }
        self.changes.send_if_modified(|()| has_new_bans);
        self.account_changes.send_if_modified(|()| has_new_accounts);
    }

    fn share(&self, events: Vec<Arc<Event>>) {
        if let Some(outbox) = self.outbox.get() {
            events.into_iter().for_each(|event| drop(outbox.events.send(event)));
        }
    }

    /// Counts a refusal against a network. It waits for neither the disk nor the store.
    pub fn strike(&self, network: IpNet, settings: &BanSettings, now: Millis) {
        let Some(threshold) = settings.threshold() else { return };
        if let Some(outbox) = self.outbox.get() {
            // If the queue is full, this instance's own count still holds.
            let _ = outbox.strikes.try_send(network);
        }
        if self.strikes.add(network, threshold.window, now) > threshold.amount as usize {
            self.sentence(network, settings, now);
        }
    }

    /// Bans a network that has too many strikes.
    pub fn sentence(&self, network: IpNet, settings: &BanSettings, now: Millis) {
        let _one_at_a_time = self.sentencing.lock();
        let Some(threshold) = settings.threshold() else { return };
        if self.book.get(network, now).is_some() || self.book.len() >= MOST_BANS {
            return;
        }
        let duration = settings.duration_after(offences(self.book.history(network, now)));
        let until = now + duration.0;
        // With one duration, an offence changes nothing.
        let escalates = settings.duration.get_ref().0.len() > 1;
        let offence_until = Some(until + if escalates { settings.forget_after.0 } else { 0 });
        let action = Action::Ban { network, until, offence_until };
        let events = vec![Arc::new(Event::new(
            now,
            TOLLGATE,
            &format!("refused more than {threshold}"),
            action,
        ))];
        self.commit_later(events, now);
        tracing::warn!(network = %network_name(network), %duration, "banned");
    }

    fn save_later(&self, events: &[Arc<Event>]) {
        self.unsaved.lock().extend_from_slice(events);
        self.has_unsaved.notify_one();
    }

    /// Returns early if there is something to save.
    pub fn wait_for_unsaved(&self, at_most: std::time::Duration) {
        self.has_unsaved.wait_while_for(
            &mut self.unsaved.lock(),
            |unsaved| unsaved.is_empty(),
            at_most,
        );
    }

    pub fn save(&self) -> rusqlite::Result<()> {
        let mut disk = self.disk.lock();
        let events = std::mem::take(&mut *self.unsaved.lock());
        if events.is_empty() {
            return Ok(());
        }
        disk.insert(&events).map(drop).inspect_err(|_| self.unsaved.lock().extend(events))
    }

    pub fn prune(&self, now: Millis) {
        if self.book.prune(now, MOST_ENDED_BANS) {
            self.changes.send_replace(());
        }
        self.raises.prune(now);
        // A disk that fails is reported by the saves.
        let _ = self.disk.lock().forget(now);
    }
}

/// Two instances may ban for one offence, so bans that overlap count once.
fn offences(mut history: Vec<Ban>) -> usize {
    history.retain(|ban| ban.is_automatic);
    history.sort_by_key(|ban| ban.event.at);
    history.dedup_by(|later, earlier| later.event.at < earlier.until);
    history.len()
}
