//! Counters in this process's memory, under a cap.
//!
//! Each rule has a table of its own, split into shards with a lock each. A shard is one flat array
//! in which a client's fingerprint and all its windows lie side by side.

mod budget;
mod fingerprint;
mod layout;
mod permits;
mod several;
mod shard;
mod slots;
pub(crate) mod snapshot;
mod table;
mod tables;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use tollgate_core::{Policy, rules::Rule, time::Millis};

use self::{budget::Budget, fingerprint::Seed, layout::Layout, table::Table};
pub use self::{permits::ConcurrencyPermits, table::TableUsage};
pub(crate) use self::{permits::PermitTable, tables::Tables};
use crate::Clock;

pub(crate) struct MemoryStore {
    seed: Seed,
    budget: Arc<Budget>,
    /// By rule name. A rule that has left the policy stays until its counters expire.
    tables: Mutex<HashMap<String, Arc<Table>>>,
    permits: Arc<PermitTable>,
    /// The changes made to tables that have since been dropped.
    retired_changes: Mutex<u64>,
}

impl MemoryStore {
    pub fn new() -> Self {
        Self::with_seed(Seed::random())
    }

    fn with_seed(seed: Seed) -> Self {
        Self {
            seed,
            budget: Arc::default(),
            tables: Mutex::default(),
            permits: Arc::default(),
            retired_changes: Mutex::new(0),
        }
    }

    /// The tables of a policy's rules, with what they hold restated for its limits.
    pub fn bind(&self, policy: &Policy, now: Millis) -> Tables {
        let bind = |rule: &Rule| {
            let layout = Arc::new(Layout::new(rule.limits.clone(), rule.cost));
            let table = self.table(&rule.name, &layout);
            // An exemption counts nothing, and leaves the rule's old counters as they are.
            if !rule.limits.is_empty() {
                table.conform(&layout, now);
            }
            let (name, markers) = (rule.name.as_str().into(), policy.markers_of(rule));
            tables::Bound { name, table, layout, mode: rule.mode, markers }
        };
        let rules: Vec<_> = policy.stored_rules().map(|rule| bind(&rule)).collect();
        let counting = rules.iter().filter(|bound| !bound.layout.limits.is_empty());
        self.budget.share(
            policy.store().max_memory.get_ref().0,
            counting.map(|bound| bound.table.account()),
        );
        Tables { seed: self.seed, rules, permits: self.permits.clone() }
    }

    fn table(&self, name: &str, layout: &Arc<Layout>) -> Arc<Table> {
        let new = || Arc::new(Table::new(layout, self.budget.open_account()));
        self.tables.lock().entry(name.to_owned()).or_insert_with(new).clone()
    }

    fn all_tables(&self) -> Vec<(String, Arc<Table>)> {
        self.tables.lock().iter().map(|(name, table)| (name.clone(), table.clone())).collect()
    }

    pub fn sweep(&self, clock: &Clock) {
        for (_, table) in self.all_tables() {
            table.sweep(clock);
        }
        self.tables.lock().retain(|_, table| {
            let is_needed = Arc::strong_count(table) > 1 || table.usage().bytes > 0;
            if !is_needed {
                *self.retired_changes.lock() += table.changes();
            }
            is_needed
        });
    }

    /// A number that grows whenever a counter changes.
    pub fn changes(&self) -> u64 {
        let tables = self.tables.lock();
        *self.retired_changes.lock() + tables.values().map(|table| table.changes()).sum::<u64>()
    }
}
