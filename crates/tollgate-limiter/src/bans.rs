//! Banning and lifting by hand, and the audit trail. Changes wait for the disk, so call them
//! where blocking is allowed.

use std::{net::IpAddr, sync::Arc};

use ipnet::IpNet;
use tokio::sync::watch;
use tollgate_core::time::{Millis, Period};

use crate::{
    Limiter,
    registry::{Action, Ban, Event, MOST_BANS, TOLLGATE, network_name},
};

/// The longest reason or name in the audit trail, in bytes.
const LONGEST_TEXT: usize = 1000;

/// Who is making a change, and why.
#[derive(Clone, Copy, Debug)]
pub struct Attribution<'a> {
    pub by: &'a str,
    pub reason: &'a str,
}

/// Why a change was not made. None is ever made in part.
#[derive(Debug, thiserror::Error)]
pub enum ChangeError {
    #[error("{} is never banned: it is allow-listed, a trusted proxy, loopback or Cloudflare's", network_name(*.0))]
    Protected(IpNet),
    #[error("there is no ban on {}", network_name(*.0))]
    NotBanned(IpNet),
    #[error("there can be at most 1,000,000 bans")]
    TooMany,
    #[error("a reason or name can be at most 1,000 bytes")]
    TooLong,
    #[error("there is no case {0:?}")]
    NoSuchCase(String),
    /// It could never be made.
    #[error("{0}")]
    Invalid(String),
    /// It cannot be made as things stand.
    #[error("{0}")]
    Conflict(String),
    #[error("the state folder failed: {0}")]
    Disk(String),
    #[error("the shared store is down: {0}")]
    Store(String),
}

impl From<rusqlite::Error> for ChangeError {
    fn from(error: rusqlite::Error) -> Self {
        Self::Disk(error.to_string())
    }
}

impl Attribution<'_> {
    pub(crate) const TOLLGATE: Self = Self { by: TOLLGATE, reason: "" };

    pub(crate) fn check(self) -> Result<(), ChangeError> {
        if self.by.len().max(self.reason.len()) > LONGEST_TEXT {
            Err(ChangeError::TooLong)
        } else {
            Ok(())
        }
    }

    pub(crate) fn event(self, at: Millis, action: Action) -> Arc<Event> {
        Arc::new(Event::new(at, self.by, self.reason, action))
    }
}

impl Limiter {
    pub(crate) fn unix_now(&self) -> Millis {
        self.clock().unix_time(self.clock().now())
    }

    /// Bans all the networks or none, for `duration` or else the policy's. A longer ban that is
    /// already there still holds. Returns the ban now in force on each.
    pub fn ban(
        &self,
        networks: &[IpNet],
        duration: Option<Period>,
        who: Attribution,
    ) -> Result<Vec<Ban>, ChangeError> {
        who.check()?;
        let (engine, registry, now) = (self.engine(), &self.0.registry, self.unix_now());
        if let Some(protected) =
            networks.iter().find(|network| engine.policy().clients.protects_all_of(**network))
        {
            return Err(ChangeError::Protected(*protected));
        }
        if registry.book.len() + networks.len() > MOST_BANS {
            return Err(ChangeError::TooMany);
        }
        let until = now + duration.unwrap_or(engine.policy().ban.duration_after(0)).0;
        let event = |network: &IpNet| {
            who.event(now, Action::Ban { network: network.trunc(), until, offence_until: None })
        };
        registry.commit(networks.iter().map(event).collect(), now)?;
        Ok(networks.iter().filter_map(|network| registry.book.get(network.trunc(), now)).collect())
    }

    /// Ends the bans on exactly this network, and forgives its earlier offences.
    pub fn lift(&self, network: IpNet, who: Attribution) -> Result<(), ChangeError> {
        who.check()?;
        let (registry, network, now) = (&self.0.registry, network.trunc(), self.unix_now());
        let history = registry.book.history(network, now);
        if history.iter().all(|ban| ban.until <= now) {
            return Err(ChangeError::NotBanned(network));
        }
        let matters_until =
            history.iter().map(|ban| ban.event.matters_until()).max().unwrap_or(now);
        let bans = history.iter().map(|ban| ban.event.id.clone()).collect();
        Ok(registry
            .commit(vec![who.event(now, Action::Lift { network, bans, matters_until })], now)?)
    }

    /// Up to `limit` bans in force, one for each network, in the order of their networks.
    pub fn bans(&self, after: Option<IpNet>, limit: usize) -> Vec<Ban> {
        self.0.registry.book.page(after, limit, self.unix_now())
    }

    /// The longest ban that holds for an address.
    pub fn ban_on(&self, address: IpAddr) -> Option<Ban> {
        let ban = self.0.registry.book.covering(address, self.unix_now());
        ban.filter(|_| !self.engine().policy().clients.is_protected(address))
    }

    /// The longest ban that holds for all of a network.
    pub fn ban_on_network(&self, network: IpNet) -> Option<Ban> {
        let wider = std::iter::successors(Some(network.trunc()), IpNet::supernet);
        let bans = wider.filter_map(|own| self.0.registry.book.get(own, self.unix_now()));
        let ban = bans.max_by_key(|ban| ban.until);
        ban.filter(|_| !self.engine().policy().clients.protects_all_of(network))
    }

    /// Networks under a ban. One that has ended may be counted until the next sweep.
    pub fn ban_count(&self) -> usize {
        self.0.registry.book.len()
    }

    /// Signals when a ban is added, lifted or swept away, and when the policy is reloaded.
    pub fn ban_changes(&self) -> watch::Receiver<()> {
        self.0.registry.changes.subscribe()
    }

    /// Whether this instance has all the other instances' bans. Always, on the memory store.
    pub fn has_all_bans(&self) -> bool {
        self.0.sync.as_ref().is_none_or(|sync| sync.is_current())
    }

    /// Events about `subject` or anyone, newest first, from just before the one with the id `before`.
    pub fn audit(
        &self,
        subject: Option<&str>,
        before: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Event>, ChangeError> {
        // A failure here is the saving thread's to report.
        let _ = self.0.registry.save();
        Ok(self.0.registry.disk.lock().audit(subject, before, limit)?)
    }
}
