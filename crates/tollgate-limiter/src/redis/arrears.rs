//! What earlier trips have left to do, besides the ledger's debts.

use std::collections::HashSet;

use tollgate_core::time::Millis;

use super::{
    Common,
    item::{Action, Item},
    layout::Layout,
    ledger::Account,
    outcome::Late,
};

#[derive(Default)]
pub(super) struct Arrears {
    /// For the next trip.
    pub refunds: Vec<Item>,
    overdue: Vec<Overdue>,
    /// For shards that are down.
    parked_refunds: Vec<Item>,
    parked_places: HashSet<Account>,
}

/// A call that missed its deadline, whose requests have been answered without it.
struct Overdue {
    late: Late,
    items: Vec<Item>,
    virtual_time: Option<Millis>,
}

impl Arrears {
    pub fn expect(&mut self, late: Late, items: Vec<Item>, virtual_time: Option<Millis>) {
        self.overdue.push(Overdue { late, items, virtual_time });
    }

    /// Sets aside an item whose shard is down, so that it is not tried trip after trip.
    pub fn park(&mut self, item: Item, common: &Common) {
        let account = item.binding.account(&item.check);
        match item.action {
            Action::Merge(debt) => common.ledger.park(account, debt),
            Action::Refund { .. } => self.parked_refunds.push(item),
            // Past the cap, a lease is left to lapse.
            Action::Hold { .. } if self.parked_places.len() < item.binding.most_debts => {
                self.parked_places.insert(account);
            }
            _ => {}
        }
    }

    /// Makes everything due again, now that more of the store is in reach.
    pub fn resume(&mut self, layout: &Layout, common: &Common) {
        let over = self.overdue.extract_if(.., |call| !layout.lacks(&call.late.address));
        for Overdue { late, items, virtual_time } in over {
            let mut outcome = late.outcome();
            for item in items {
                let fate = item.fate(&mut outcome, virtual_time);
                self.refunds.extend(item.square(&fate, true, false, common));
            }
        }
        common.ledger.unpark();
        self.refunds.append(&mut self.parked_refunds);
        let binding = common.binding();
        let mut permits = binding.mirror.permits.lock();
        // The store has not heard of the places that were taken without it.
        permits.renew_all();
        std::mem::take(&mut self.parked_places).into_iter().for_each(|it| permits.mark_stale(it));
    }
}
