//! Banning and lifting by hand. Changes wait for the disk, so call them where blocking is allowed.

use std::net::IpAddr;

use ipnet::IpNet;
use tokio::sync::watch;
use tollgate_core::time::Period;

use crate::{
    Attribution, ChangeError, Limiter,
    registry::{Action, Ban, MOST_BANS},
};

impl Limiter {
    /// Bans all the networks or none, for `duration` or else the policy's. A longer ban that is
    /// already there still holds. Returns the longest ban on exactly each.
    pub fn ban(
        &self,
        networks: &[IpNet],
        duration: Option<Period>,
        who: Attribution,
    ) -> Result<Vec<Ban>, ChangeError> {
        who.check()?;
        let (engine, registry, now) = (self.engine(), &self.0.registry, self.unix_now());
        if let Some(protected) =
            networks.iter().find(|network| engine.policy().clients().protects_all_of(**network))
        {
            return Err(ChangeError::Protected(*protected));
        }
        if registry.book.len() + networks.len() > MOST_BANS {
            return Err(ChangeError::TooMany);
        }
        let until = now + duration.unwrap_or(engine.policy().ban().duration_after(0)).0;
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
        ban.filter(|_| !self.engine().policy().clients().is_protected(address))
    }

    /// The longest ban that holds for all of a network.
    pub fn ban_on_network(&self, network: IpNet) -> Option<Ban> {
        let wider = std::iter::successors(Some(network.trunc()), IpNet::supernet);
        let bans = wider.filter_map(|own| self.0.registry.book.get(own, self.unix_now()));
        let ban = bans.max_by_key(|ban| ban.until);
        ban.filter(|_| !self.engine().policy().clients().protects_all_of(network))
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
}
