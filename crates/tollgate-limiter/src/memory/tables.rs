//! One policy's counters in memory.

use std::sync::Arc;

use parking_lot::MutexGuard;
use smallvec::SmallVec;
use tollgate_core::{
    algorithms::{Counter, Standing},
    rules::{Check, Mode, Standings},
    time::Millis,
};

use super::{
    budget::Account,
    fingerprint::Seed,
    layout::Layout,
    permits::{ConcurrencyPermits, Holder, PermitTable},
    shard::Shard,
    table::{Table, TableUsage, shard_of},
};

pub(super) struct Bound {
    pub name: Arc<str>,
    pub table: Arc<Table>,
    pub layout: Arc<Layout>,
    pub mode: Mode,
    /// Where its markers are, under `distinct`.
    pub markers: Option<usize>,
}

/// The tables of one policy, in the order of its stored rules.
pub(crate) struct Tables {
    pub(super) seed: Seed,
    pub(super) rules: Vec<Bound>,
    pub permits: Arc<PermitTable>,
}

impl Tables {
    pub fn usage(&self, rule: usize) -> TableUsage {
        let mut usage = self.rules[rule].table.usage();
        if let Some(markers) = self.rules[rule].markers.map(|markers| self.usage(markers)) {
            usage.bytes += markers.bytes;
            usage.evictions += markers.evictions;
        }
        usage
    }

    pub fn holder(&self, check: &Check) -> Holder {
        (self.rules[check.rule].name.clone(), check.key.clone())
    }

    /// The places that are granted go into `places`.
    pub fn decide(
        &self,
        checks: &[Check],
        permits: Option<&ConcurrencyPermits>,
        now: Millis,
    ) -> Standings {
        match checks {
            [] => Standings::new(),
            [only @ Check { is_permit: false, values: None, .. }] => {
                SmallVec::from([self.decide_one(only, now)])
            }
            _ => self.decide_several(checks, permits, now),
        }
    }

    /// For a check with no place or values.
    #[inline(always)]
    pub fn decide_one(&self, check: &Check, now: Millis) -> Standing {
        let (mut shard, fingerprint, account) = self.open(check, now);
        shard.decide(fingerprint, check.cost, now, account)
    }

    /// What `decide_one` would answer, with nothing spent.
    pub fn peek(&self, check: &Check, now: Millis) -> Standing {
        let (shard, fingerprint, _) = self.open(check, now);
        shard.assess(fingerprint, shard.slots.find(fingerprint), check.cost, now)
    }

    pub fn recall(&self, check: &Check, now: Millis) -> Vec<Counter> {
        let (shard, fingerprint, _) = self.open(check, now);
        shard.recall(fingerprint, now)
    }

    /// Gives the cost that was due back: a value stays paid for while another read of it stands.
    pub fn refund(&self, check: &Check, charged_at: Millis, now: Millis) -> u32 {
        let (mut unread, mut paid_at) = (0, charged_at);
        for marker in check.markers() {
            let (mut shard, fingerprint) = self.open_as_it_is(marker);
            let before = shard.recall(fingerprint, now)[0];
            shard.refund(fingerprint, 1, charged_at, now);
            if !before.is_empty() && shard.recall(fingerprint, now)[0].is_empty() {
                (unread, paid_at) = (unread + 1, paid_at.min(before.at));
            }
        }
        let ((mut shard, fingerprint), cost) = (self.open_as_it_is(check), check.cost_with(unread));
        shard.refund(fingerprint, cost, paid_at, now);
        cost
    }

    /// A refund may come long after a reload, and must not bring the old limits back.
    fn open_as_it_is(&self, check: &Check) -> (MutexGuard<'_, Shard>, u64) {
        let fingerprint = self.seed.fingerprint(&check.key);
        (self.rules[check.rule].table.lock(shard_of(fingerprint)), fingerprint)
    }

    pub fn forget(&self, check: &Check, now: Millis) {
        let (mut shard, fingerprint, _) = self.open(check, now);
        if let Some(slot) = shard.slots.find(fingerprint) {
            shard.slots.remove(slot);
            shard.changes += 1;
        }
    }

    /// Takes counters that were kept elsewhere.
    pub fn remember(&self, check: &Check, counters: impl Iterator<Item = Counter>, now: Millis) {
        let (mut shard, fingerprint, account) = self.open(check, now);
        shard.remember(fingerprint, counters, now, account);
    }

    #[inline(always)]
    fn open(&self, check: &Check, now: Millis) -> (MutexGuard<'_, Shard>, u64, &Account) {
        let Bound { table, layout, .. } = &self.rules[check.rule];
        let fingerprint = self.seed.fingerprint(&check.key);
        let mut shard = table.lock_as(shard_of(fingerprint), layout, now);
        shard.hold_to(fingerprint, check.own_limits.as_deref());
        (shard, fingerprint, table.account())
    }
}
