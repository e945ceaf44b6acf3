//! Who fares differently under two policies.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;
use tollgate_core::rules::Key;

use super::{
    run::Run,
    summary::{MOST_LISTED, Summary},
    tally::{Disposition, Refusals},
};

/// Dispositions come in pairs: under the policy, and under the other one.
#[derive(Default)]
pub struct Differences {
    newly_refused: u64,
    no_longer_refused: u64,
    /// Only those that either policy refused.
    clients: HashMap<Key, [Refusals; 2]>,
}

/// What changes on going from the other policy to this one.
#[derive(Serialize)]
pub struct Comparison {
    #[serde(flatten)]
    pub other: Summary,
    pub newly_refused: u64,
    pub no_longer_refused: u64,
    pub clients_refused_more: usize,
    pub clients_refused_less: usize,
    pub refused_more: Vec<Change>,
    pub refused_less: Vec<Change>,
    pub newly_banned: Vec<String>,
    pub no_longer_banned: Vec<String>,
}

#[derive(Serialize)]
pub struct Change {
    pub client: String,
    pub before: Refusals,
    pub after: Refusals,
}

impl Differences {
    pub fn add(&mut self, client: Key, dispositions: [Disposition; 2]) {
        let [is_refused, was_refused] =
            dispositions.map(|disposition| disposition != Disposition::Allowed);
        self.newly_refused += u64::from(is_refused && !was_refused);
        self.no_longer_refused += u64::from(was_refused && !is_refused);
        if is_refused || was_refused {
            let counts = self.clients.entry(client).or_default();
            counts
                .iter_mut()
                .zip(dispositions)
                .for_each(|(counts, disposition)| counts.add(disposition));
        }
    }

    pub fn conclude(self, run: &Run, other: Run, other_name: &str) -> Comparison {
        let changes =
            |sign: i64| {
                let growth = |[after, before]: &[Refusals; 2]| {
                    sign * (after.total() as i64 - before.total() as i64)
                };
                let changed = self.clients.iter().filter(|(_, counts)| growth(counts) > 0);
                let mut changed: Vec<_> = changed.collect();
                changed.sort_by_cached_key(|(client, counts)| {
                    (Reverse(growth(counts)), client.to_string())
                });
                let listed = changed.iter().take(MOST_LISTED).map(|(client, [after, before])| {
                    Change { client: client.to_string(), before: *before, after: *after }
                });
                (changed.len(), listed.collect())
            };
        let only_in = |one: &Run, another: &Run| {
            let only = one.bans.iter().filter(|(network, _)| !another.bans.contains_key(network));
            only.map(|(_, banned)| banned.address.clone()).collect()
        };
        let (clients_refused_more, refused_more) = changes(1);
        let (clients_refused_less, refused_less) = changes(-1);
        Comparison {
            newly_refused: self.newly_refused,
            no_longer_refused: self.no_longer_refused,
            clients_refused_more,
            clients_refused_less,
            refused_more,
            refused_less,
            newly_banned: only_in(run, &other),
            no_longer_banned: only_in(&other, run),
            other: Summary::new(other_name, other),
        }
    }
}
