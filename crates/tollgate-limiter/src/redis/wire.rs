//! What goes to the script, what comes back, and what it stores. Integers are little-endian.
//!
//! A **stored value**, format 1, is a shape and then 14 bytes for each tier. The shape is the
//! version, the algorithm and the number of tiers (a byte each), then each window (5 bytes). A tier
//! is `at` (6 bytes), then `used` (8) for a token bucket, or else `used` and `previous` (4 each).
//!
//! **Leases** under `concurrency`, format 1, are the version and `P`, then for each instance its id
//! (8 bytes), the places that it holds (4) and when they lapse (6).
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

use super::binding::SharedRule;

/// With the first line, a server that is read-only or out of memory refuses the whole script before
/// it starts. Each file is the body of a function, and the first is given the others.
const SOURCE: &str = concat!(
    "#!lua\nreturn (function(...)\n",
    include_str!("decide.lua"),
    "end)(function(...)\n",
    include_str!("counters.lua"),
    "end, function(...)\n",
    include_str!("places.lua"),
    "end)"
);
static SHA: LazyLock<String> = LazyLock::new(|| redis::Script::new(SOURCE).get_hash().to_owned());

const VERSION: u8 = 1;
const TIER_BYTES: usize = 14;
/// In place of `has_more`: the item is a marker of the next check, and its cost is a new value's.
const MARKER: u8 = 2;

/// How long an instance's places outlast its last word on them.
pub(super) const LEASE: Millis = 10 * SECOND;

pub(super) type Counters = SmallVec<Counter, 2>;

/// A shape, then each amount and each capacity (4 bytes).
pub(super) fn descriptor(limits: &[Limit]) -> Vec<u8> {
    let algorithm = match limits.first().map(|limit| limit.algorithm).unwrap_or_default() {
        Algorithm::Fixed => 0,
        Algorithm::Sliding => 1,
        Algorithm::TokenBucket => 2,
        Algorithm::Lockout => 3,
    };
    let mut bytes = vec![VERSION, algorithm, limits.len() as u8];
    limits.iter().for_each(|limit| bytes.extend(&limit.window.to_le_bytes()[..5]));
    limits.iter().for_each(|limit| bytes.extend(limit.amount.to_le_bytes()));
    limits.iter().for_each(|limit| bytes.extend(limit.capacity.to_le_bytes()));
    bytes
}

/// What an instance knew of one tier when the store came back.
pub(super) struct Recollection {
    pub age: Millis,
    /// In this window and, for `sliding`, in the one before.
    pub known: [u32; 2],
    pub owed: [u32; 2],
}

/// One run of the script.
#[derive(Default)]
pub(super) struct Call {
    /// Back to back, each ending at its entry in `key_ends`.
    keys: Vec<u8>,
    key_ends: Vec<usize>,
    descriptors: Vec<Vec<u8>>,
    items: Vec<u8>,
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
            descriptors: Vec::new(),
            items: Vec::with_capacity(10 * items),
        };
        Self { call, keys: HashMap::with_capacity_and_hasher(items, Default::default()) }
    }

    /// `has_more` says that the next item is a check of the same request.
    pub fn decide(&mut self, rules: &'a [SharedRule], check: &'a Check, has_more: bool) {
        let rule = &rules[check.rule];
        let action = u8::from(rule.mode != Mode::Enforce);
        if let Some(values) = &check.values {
            for marker in &values.markers {
                self.item([action, MARKER], &rules[marker.rule], marker, values.cost);
            }
        }
        self.item([action, has_more.into()], rule, check, check.cost);
    }

    /// Says how many places an instance holds. It must come before any decision on them.
    pub fn hold(&mut self, rule: &'a SharedRule, check: &'a Check, held: u32, instance: u64) {
        self.item([4, 0], rule, check, held);
        self.call.items.extend(instance.to_le_bytes());
        self.call.items.extend((LEASE as u32).to_le_bytes());
    }

    pub fn merge(&mut self, rule: &'a SharedRule, check: &'a Check, tiers: &[Recollection]) {
        self.item([2, 0], rule, check, 0);
        for tier in tiers {
            self.call.items.extend(&tier.age.to_le_bytes()[..6]);
            let counts = [tier.known[0], tier.owed[0], tier.known[1], tier.owed[1]];
            self.call.items.extend(counts.map(u32::to_le_bytes).as_flattened());
        }
    }

    /// `charged_at` is on the server's clock.
    pub fn refund(&mut self, rules: &'a [SharedRule], check: &'a Check, charged_at: Millis) {
        let each = check.values.as_ref().map_or(0, |values| values.cost);
        let markers = check.markers().iter().map(|marker| (marker, MARKER, each));
        for (check, link, cost) in markers.chain([(check, 0, check.cost)]) {
            self.item([3, link], &rules[check.rule], check, cost);
            self.call.items.extend(&charged_at.to_le_bytes()[..6]);
        }
    }

    fn item(&mut self, action: [u8; 2], rule: &'a SharedRule, check: &'a Check, cost: u32) {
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
            call.descriptors.iter().position(|known| known == descriptor).unwrap_or_else(|| {
                call.descriptors.push(descriptor.clone());
                call.descriptors.len() - 1
            });
        call.items.extend_from_slice(&action);
        call.items.extend_from_slice(
            [rule_index as u16 + 1, key_number].map(u16::to_le_bytes).as_flattened(),
        );
        call.items.extend_from_slice(&cost.to_le_bytes());
    }

    pub fn finish(self) -> Call {
        self.call
    }
}

impl Call {
    /// A call that is only ever sent too late, and so touches nothing.
    pub fn probe(key: Option<&str>) -> Self {
        Self {
            keys: key.unwrap_or_default().into(),
            key_ends: key.map(str::len).into_iter().collect(),
            ..Self::default()
        }
    }

    /// The Cluster slot of a call whose keys share one.
    pub fn slot(&self) -> usize {
        super::discovery::slot(&self.keys[..self.key_ends.first().copied().unwrap_or(0)])
    }

    /// The script does nothing after `not_after`, on the server's clock. It counts at
    /// `virtual_time` if there is one.
    pub fn command(
        &self,
        with_source: bool,
        not_after: Millis,
        virtual_time: Option<Millis>,
    ) -> redis::Cmd {
        let mut command = redis::Cmd::with_capacity(
            self.key_ends.len() + 8,
            self.keys.len() + self.items.len() + 256,
        );
        if with_source {
            command.arg("EVAL").arg(SOURCE)
        } else {
            command.arg("EVALSHA").arg(&*SHA)
        };
        command.arg(self.key_ends.len());
        self.key_ends.iter().fold(0, |start, end| {
            command.arg(&self.keys[start..*end]);
            *end
        });
        let times = [not_after, virtual_time.unwrap_or(0)].map(|time| (time as f64).to_le_bytes());
        command.arg(times.as_flattened()).arg(&self.items[..]);
        self.descriptors.iter().for_each(|descriptor| _ = command.arg(&descriptor[..]));
        command
    }
}

/// A reply, read item by item.
pub(super) struct Reply {
    /// The server's clock.
    pub time: Millis,
    pub was_in_time: bool,
    bytes: Vec<u8>,
    position: usize,
}

impl Reply {
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        Some(Self {
            time: f64::from_le_bytes(*time) as Millis,
            was_in_time: *rest.first()? == 1,
            position: 9,
            bytes,
        })
    }

    /// Whether the next item was charged, and its counters afterwards.
    pub fn next_item(&mut self, limits: &[Limit]) -> Option<(bool, Counters)> {
        let shape = 3 + 5 * limits.len();
        let item =
            self.bytes.get(self.position..self.position + 1 + shape + TIER_BYTES * limits.len())?;
        self.position += item.len();
        let counter = |(limit, tier): (&Limit, &[u8; TIER_BYTES])| {
            let word = |start: usize| {
                u64::from_le_bytes(tier[start..start + 8].try_into().expect("eight bytes"))
            };
            let (at, counts) = (word(0) & ((1 << 48) - 1), word(6));
            match limit.algorithm {
                Algorithm::TokenBucket => Counter { at, used: counts, previous: 0 },
                _ => {
                    Counter { at, used: u64::from(counts as u32), previous: (counts >> 32) as u32 }
                }
            }
        };
        Some((
            item[0] == 1,
            limits.iter().zip(item[1 + shape..].as_chunks().0).map(counter).collect(),
        ))
    }
}
