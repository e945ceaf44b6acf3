//! What goes to the script, what comes back, and what it stores. Integers are little-endian.
//!
//! A **stored value**, format 1, is a shape and then 14 bytes for each tier. The shape is the
//! version, the algorithm and the number of tiers (a byte each), then each window (5 bytes). A tier
//! is `at` (6 bytes), then `used` (8) for a token bucket, or else `used` and `previous` (4 each).
//!
//! **Leases** under `concurrency`, format 1, are the version and `P`, then for each instance its id
//! (8 bytes), the permits that it holds (4) and when they lapse (6).
//!
//! The **arguments** are the times, the items, and a descriptor for each rule that they use. The
//! **reply** is the server's time (a double) and whether the call was in time (a byte), then for
//! each item whether it was charged (a byte) and its stored value afterwards. A check's markers
//! are items too, just before it.

use std::{collections::HashMap, io::Write, sync::LazyLock};

use smallvec::SmallVec;
use tollgate_core::{
    algorithms::{Algorithm, Counter, Limit},
    rules::{Check, Key, Mode},
    time::{Millis, SECOND},
};

use crate::store::redis::{
    fallback::binding::{SharedRule, descriptor},
    transport::script::{Call, Reply, Script},
};

/// With the first line, a server that is read-only or out of memory refuses the whole script before
/// it starts. Each file is the body of a function, and the first is given the others.
const SOURCE: &str = concat!(
    "#!lua\nreturn (function(...)\n",
    include_str!("decide.lua"),
    "end)(function(...)\n",
    include_str!("counters.lua"),
    "end, function(...)\n",
    include_str!("permits.lua"),
    "end)"
);
pub(super) static SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(SOURCE));

const TIER_BYTES: usize = 14;
/// In place of `has_more`: the item is a marker of the next check, and its cost is a new value's.
const MARKER: u8 = 2;

/// How long an instance's permits outlast its last report of them.
pub(super) const LEASE: Millis = 10 * SECOND;

pub(super) type Counters = SmallVec<Counter, 2>;

/// What an instance knew of one tier when the store came back.
pub(super) struct LocalCount {
    pub age: Millis,
    /// In this window and, for `sliding`, in the one before.
    pub known: [u32; 2],
    pub owed: [u32; 2],
}

/// Builds a call, in which each key and rule appears once.
#[derive(Default)]
pub(super) struct CallBuilder<'a> {
    call: Call,
    keys: HashMap<(&'a str, &'a Key), u16, foldhash::fast::RandomState>,
}

impl<'a> CallBuilder<'a> {
    pub fn with_capacity(items: usize) -> Self {
        let call = Call {
            keys: Vec::with_capacity(32 * items),
            key_ends: Vec::with_capacity(items),
            more_arguments: Vec::new(),
            body: Vec::with_capacity(10 * items),
        };
        Self { call, keys: HashMap::with_capacity_and_hasher(items, Default::default()) }
    }

    /// `has_more` says that the next item is a check of the same request.
    pub fn decide(&mut self, rules: &'a [SharedRule], check: &'a Check, has_more: bool) {
        let rule = &rules[check.rule];
        let operation = u8::from(rule.mode != Mode::Enforce);
        if let Some(values) = &check.values {
            for marker in &values.markers {
                self.item([operation, MARKER], &rules[marker.rule], marker, values.cost);
            }
        }
        self.item([operation, has_more.into()], rule, check, check.cost);
    }

    /// Says how many permits an instance holds. It must come before any decision on them.
    pub fn hold(&mut self, rule: &'a SharedRule, check: &'a Check, held: u32, instance: u64) {
        self.item([4, 0], rule, check, held);
        self.call.body.extend(instance.to_le_bytes());
        self.call.body.extend((LEASE as u32).to_le_bytes());
    }

    pub fn merge(&mut self, rule: &'a SharedRule, check: &'a Check, tiers: &[LocalCount]) {
        self.item([2, 0], rule, check, 0);
        for tier in tiers {
            self.call.body.extend(&tier.age.to_le_bytes()[..6]);
            let counts = [tier.known[0], tier.owed[0], tier.known[1], tier.owed[1]];
            self.call.body.extend(counts.map(u32::to_le_bytes).as_flattened());
        }
    }

    /// `charged_at` is on the server's clock.
    pub fn refund(&mut self, rules: &'a [SharedRule], check: &'a Check, charged_at: Millis) {
        let each = check.values.as_ref().map_or(0, |values| values.cost);
        let markers = check.markers().iter().map(|marker| (marker, MARKER, each));
        for (check, link, cost) in markers.chain([(check, 0, check.cost)]) {
            self.item([3, link], &rules[check.rule], check, cost);
            self.call.body.extend(&charged_at.to_le_bytes()[..6]);
        }
    }

    fn item(&mut self, operation: [u8; 2], rule: &'a SharedRule, check: &'a Check, cost: u32) {
        let (call, key, prefix) = (&mut self.call, &check.key, rule.prefix_of(check));
        let key_number = *self.keys.entry((prefix, key)).or_insert_with(|| {
            call.keys.extend_from_slice(prefix.as_bytes());
            write!(call.keys, "{key}").expect("writing to memory");
            call.key_ends.push(call.keys.len());
            call.key_ends.len() as u16
        });
        let own = check.own_limits.as_deref().map(descriptor);
        let descriptor = own.as_ref().unwrap_or(&rule.descriptor);
        let rule_index =
            call.more_arguments.iter().position(|known| known == descriptor).unwrap_or_else(|| {
                call.more_arguments.push(descriptor.clone());
                call.more_arguments.len() - 1
            });
        call.body.extend_from_slice(&operation);
        call.body.extend_from_slice(
            [rule_index as u16 + 1, key_number].map(u16::to_le_bytes).as_flattened(),
        );
        call.body.extend_from_slice(&cost.to_le_bytes());
    }

    pub fn finish(self) -> Call {
        self.call
    }
}

/// Whether the next item was charged, and its counters afterwards.
pub(super) fn next_item(reply: &mut Reply, limits: &[Limit]) -> Option<(bool, Counters)> {
    let shape = 3 + 5 * limits.len();
    let item = reply.take(1 + shape + TIER_BYTES * limits.len())?;
    let counter = |(limit, tier): (&Limit, &[u8; TIER_BYTES])| {
        let word = |start: usize| {
            u64::from_le_bytes(tier[start..start + 8].try_into().expect("eight bytes"))
        };
        let (at, counts) = (word(0) & ((1 << 48) - 1), word(6));
        match limit.algorithm {
            Algorithm::TokenBucket => Counter { at, used: counts, previous: 0 },
            _ => Counter { at, used: u64::from(counts as u32), previous: (counts >> 32) as u32 },
        }
    };
    Some((item[0] == 1, limits.iter().zip(item[1 + shape..].as_chunks().0).map(counter).collect()))
}
