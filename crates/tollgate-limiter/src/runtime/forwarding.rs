//! A limiter's methods for bans, accounts, cases and quotas, each of which calls its handle.

use std::{collections::BTreeMap, net::IpAddr, sync::Arc};

use ipnet::IpNet;
use tokio::sync::watch;
use tollgate_core::{algorithms::Rate, time::Period};

use super::limiter::Limiter;
use crate::moderation::{
    accounts::{AccountUpdate, Accounts},
    audit::{Attribution, ChangeError},
    bans::BanList,
    cases::Cases,
    events::{change::Evidence, event::ClientId},
    mail::MailState,
    quotas::Quotas,
    tables::{
        account::{Account, Case},
        bans::Ban,
    },
    usage::Usage,
};

impl Limiter {
    pub fn ban(
        &self,
        networks: &[IpNet],
        duration: Option<Period>,
        who: Attribution,
    ) -> Result<Vec<Ban>, ChangeError> {
        BanList(self.shared()).add(networks, duration, who)
    }

    pub fn lift(&self, network: IpNet, who: Attribution) -> Result<(), ChangeError> {
        BanList(self.shared()).lift(network, who)
    }

    pub fn ban_on(&self, address: IpAddr) -> Option<Ban> {
        BanList(self.shared()).covering(address)
    }

    pub fn ban_on_network(&self, network: IpNet) -> Option<Ban> {
        BanList(self.shared()).covering_network(network)
    }

    pub fn ban_count(&self) -> usize {
        BanList(self.shared()).count()
    }

    pub fn has_all_bans(&self) -> bool {
        BanList(self.shared()).is_complete()
    }

    pub fn account(&self, id: &str) -> Option<Arc<Account>> {
        Accounts(self.shared()).get(id)
    }

    pub fn accounts(
        &self,
        after: Option<&str>,
        limit: usize,
        wanted: impl Fn(&Account) -> bool,
    ) -> Vec<Arc<Account>> {
        Accounts(self.shared()).list(after, limit, wanted)
    }

    pub fn account_changes(&self) -> watch::Receiver<()> {
        Accounts(self.shared()).changes()
    }

    pub fn set_account(
        &self,
        id: &str,
        update: AccountUpdate,
        who: Attribution,
    ) -> Result<Arc<Account>, ChangeError> {
        Accounts(self.shared()).update(id, update, who)
    }

    pub fn suspend(&self, id: &str, who: Attribution) -> Result<Arc<Account>, ChangeError> {
        Accounts(self.shared()).suspend(id, who)
    }

    pub fn reinstate(&self, id: &str, who: Attribution) -> Result<Arc<Account>, ChangeError> {
        Accounts(self.shared()).reinstate(id, who)
    }

    pub fn is_suspended(&self, id: &str) -> bool {
        Accounts(self.shared()).is_suspended(id)
    }

    pub fn mail_state(&self, account: &Account) -> Option<MailState> {
        Accounts(self.shared()).mail_state(account)
    }

    pub fn cases(&self, wanted: impl Fn(&Case) -> bool) -> Vec<Case> {
        Cases(self.shared()).list(usize::MAX, wanted)
    }

    pub fn newest_cases(&self, limit: usize, wanted: impl Fn(&Case) -> bool) -> Vec<Case> {
        Cases(self.shared()).list(limit, wanted)
    }

    pub fn case(&self, id: &str) -> Result<Case, ChangeError> {
        Cases(self.shared()).get(id)
    }

    pub fn open_case(
        &self,
        account: &str,
        watch: &str,
        evidence: Evidence,
    ) -> Result<Option<Case>, ChangeError> {
        Cases(self.shared()).open(account, watch, evidence)
    }

    pub fn add_note(&self, id: &str, who: Attribution) -> Result<Case, ChangeError> {
        Cases(self.shared()).add_note(id, who)
    }

    pub fn dismiss(&self, id: &str, who: Attribution) -> Result<Case, ChangeError> {
        Cases(self.shared()).dismiss(id, who)
    }

    pub fn raise(
        &self,
        address: IpAddr,
        limits: Vec<(String, Option<Rate>)>,
        lasting: Option<Period>,
        who: Attribution,
    ) -> Result<(), ChangeError> {
        Quotas(self.shared()).raise(address, limits, lasting, who)
    }

    pub fn site_tiers(&self) -> BTreeMap<String, Rate> {
        Quotas(self.shared()).site_tiers()
    }

    pub fn set_site_tiers(
        &self,
        tiers: BTreeMap<String, Rate>,
        who: Attribution,
    ) -> Result<(), ChangeError> {
        Quotas(self.shared()).set_site_tiers(tiers, who)
    }

    pub async fn usage(&self, client: &ClientId) -> Usage {
        Quotas(self.shared()).usage(client).await
    }

    pub async fn reset(&self, client: ClientId, who: Attribution<'_>) -> Result<(), ChangeError> {
        Quotas(self.shared()).reset(client, who).await
    }
}
