//! What this instance admitted while the store was down, until the store has been told.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tollgate_core::{algorithms::Limit, rules::Key};

/// A rule's name and a key, which outlast a reload.
pub(super) type Account = (Arc<str>, Key);

#[derive(Clone, Debug, Default)]
pub(super) struct Debt {
    pub admitted: u64,
    /// What the mirror was charged for that, which is more under `store.instances`.
    pub charged: u64,
    /// The part of `admitted` that the store is known not to have counted.
    pub owed: u64,
    pub own_limits: Option<Arc<[Limit]>>,
}

impl Debt {
    fn add(&mut self, newer: Self) {
        self.admitted += newer.admitted;
        self.charged += newer.charged;
        self.owed += newer.owed;
        self.own_limits = newer.own_limits;
    }

    /// For a tier in which the mirror shows `spent`: how many requests this instance knows of,
    /// and how many of them to add. Admissions in windows that have since ended are left out.
    pub fn within(&self, spent: u64) -> (u32, u32) {
        let own = spent.min(self.charged);
        let part = |count: u64| {
            (u128::from(own) * u128::from(count)).div_ceil(self.charged.max(1).into()) as u64
        };
        let narrow = |count: u64| count.try_into().unwrap_or(u32::MAX);
        (narrow(spent - own + part(self.admitted)), narrow(part(self.owed)))
    }
}

#[derive(Default)]
pub(super) struct Ledger(Mutex<Debts>);

/// An account is in one of the two at most.
#[derive(Default)]
struct Debts {
    due: HashMap<Account, Debt>,
    /// Owed to a shard that is down, and kept apart so that no trip has to pass over them.
    parked: HashMap<Account, Debt>,
}

impl Debts {
    fn len(&self) -> usize {
        self.due.len() + self.parked.len()
    }

    fn get_mut(&mut self, account: &Account) -> Option<&mut Debt> {
        self.due.get_mut(account).or_else(|| self.parked.get_mut(account))
    }
}

impl Ledger {
    pub fn len(&self) -> usize {
        self.0.lock().len()
    }

    pub fn has_due(&self) -> bool {
        !self.0.lock().due.is_empty()
    }

    /// Past `most` accounts, a newcomer is still limited here, but the store is not told of it.
    pub fn add(&self, account: Account, debt: Debt, most: usize) {
        let mut debts = self.0.lock();
        if let Some(total) = debts.get_mut(&account) {
            total.add(debt);
        } else if debts.len() < most {
            debts.due.insert(account, debt);
        }
    }

    /// Takes back a debt that was [taken](Self::take), and holds it until [`unpark`](Self::unpark).
    pub fn park(&self, account: Account, mut debt: Debt) {
        let mut debts = self.0.lock();
        debts.due.remove(&account).into_iter().for_each(|newer| debt.add(newer));
        debts.parked.entry(account).or_default().add(debt);
    }

    pub fn unpark(&self) {
        let Debts { due, parked } = &mut *self.0.lock();
        if due.len() < parked.len() {
            std::mem::swap(due, parked);
        }
        due.extend(std::mem::take(parked));
    }

    /// Undoes an admission of `cost`, for which the mirror was `charged`. Says whether that was
    /// in time, or the store has been told of it.
    pub fn refund(&self, account: &Account, cost: u64, charged: u64) -> bool {
        let mut debts = self.0.lock();
        let Some(debt) = debts.get_mut(account) else { return false };
        debt.admitted = debt.admitted.saturating_sub(cost);
        debt.charged = debt.charged.saturating_sub(charged);
        debt.owed = debt.owed.saturating_sub(cost);
        true
    }

    /// Notes that the store has, or may have, counted `cost` already.
    pub fn write_off(&self, account: &Account, cost: u64) {
        if let Some(debt) = self.0.lock().get_mut(account) {
            debt.owed = debt.owed.saturating_sub(cost);
        }
    }

    /// The debts of the accounts that are `needed` now, and up to `others` more.
    pub fn take(
        &self,
        needed: impl Iterator<Item = Account>,
        others: usize,
    ) -> Vec<(Account, Debt)> {
        let debts = &mut self.0.lock().due;
        if debts.is_empty() {
            return Vec::new();
        }
        let mut taken: Vec<_> = needed.filter_map(|account| debts.remove_entry(&account)).collect();
        taken.extend(debts.extract_if(|_, _| true).take(others));
        if debts.len() < debts.capacity() / 4 {
            debts.shrink_to_fit();
        }
        taken
    }
}
