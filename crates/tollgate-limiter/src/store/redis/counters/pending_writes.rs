//! What earlier round trips have left to do, besides the unreported charges.

use std::collections::HashSet;

use tollgate_core::time::Millis;

use super::item::{Item, Operation};
use crate::store::{
    interface::permits::CounterId,
    redis::{
        fallback::state::InstanceState,
        transport::{call_result::LateCall, server_map::ServerMap},
    },
};

#[derive(Default)]
pub(super) struct PendingWrites {
    /// For the next round trip.
    pub refunds: Vec<Item>,
    overdue: Vec<Overdue>,
    /// For shards that are down.
    parked_refunds: Vec<Item>,
    parked_permits: HashSet<CounterId>,
}

/// A call that missed its deadline, whose requests have been answered without it.
struct Overdue {
    late: LateCall,
    items: Vec<Item>,
    virtual_time: Option<Millis>,
}

impl PendingWrites {
    pub fn expect(&mut self, late: LateCall, items: Vec<Item>, virtual_time: Option<Millis>) {
        self.overdue.push(Overdue { late, items, virtual_time });
    }

    /// Sets aside an item whose shard is down, so that it is not tried round trip after round trip.
    pub fn park(&mut self, item: Item, state: &InstanceState) {
        let counter_id = item.binding.mirror.counter_id(&item.check);
        match item.operation {
            Operation::Merge(charges) => state.unreported.park(counter_id, charges),
            Operation::Refund { .. } => self.parked_refunds.push(item),
            // Past the cap, a lease is left to lapse.
            Operation::Hold { .. } if self.parked_permits.len() < item.binding.most_unreported => {
                self.parked_permits.insert(counter_id);
            }
            _ => {}
        }
    }

    /// Makes everything due again, now that more of the store is in reach.
    pub fn resume(&mut self, map: &ServerMap, state: &InstanceState) {
        let over = self.overdue.extract_if(.., |call| !map.lacks(&call.late.address));
        for Overdue { late, items, virtual_time } in over {
            let mut call_result = late.call_result();
            for item in items {
                let result = item.result(&mut call_result, virtual_time);
                self.refunds.extend(item.reconcile(&result, true, false, state));
            }
        }
        state.unreported.unpark();
        self.refunds.append(&mut self.parked_refunds);
        let binding = state.binding();
        let mut permits = binding.mirror.permits.lock();
        // The store has not heard of the permits that were taken without it.
        permits.renew_all();
        std::mem::take(&mut self.parked_permits).into_iter().for_each(|it| permits.mark_stale(it));
    }
}
