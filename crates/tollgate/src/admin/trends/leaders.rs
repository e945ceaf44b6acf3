//! The busiest and the most refused clients of each of the last minutes.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
};

use tollgate_core::time::{HOUR, MINUTE, Millis};

use crate::telemetry::{Sample, Sender};

/// A table of this size is cut down to its leaders.
const MOST_CLIENTS: usize = 8192;
/// How many of each kind are kept in the current minute, and in one that is over.
const KEPT: usize = 1024;
const KEPT_FOR_GOOD: usize = 200;
const RANKED: usize = 10;

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: u64,
    pub refused: u64,
}

#[derive(Default)]
struct Table {
    minute: u64,
    clients: HashMap<Sender, Tally>,
    is_estimated: bool,
}

/// Oldest first.
#[derive(Default)]
pub struct Leaders(VecDeque<Table>);

pub struct Ranking {
    pub busiest: Vec<(Sender, Tally)>,
    pub most_refused: Vec<(Sender, Tally)>,
    pub is_estimated: bool,
}

impl Table {
    fn add(&mut self, sender: Sender, more: Tally) {
        let tally = self.clients.entry(sender).or_default();
        tally.requests += more.requests;
        tally.refused += more.refused;
    }

    fn top(&self, count: usize, by: fn(&Tally) -> u64) -> Vec<(Sender, Tally)> {
        let mut all: Vec<_> = self.clients.iter().filter(|(_, tally)| by(tally) > 0).collect();
        // The sender settles ties, so that a list does not shuffle between two looks.
        all.sort_unstable_by_key(|(sender, tally)| (Reverse(by(tally)), sender.rank()));
        all.into_iter().take(count).map(|(sender, tally)| (sender.clone(), *tally)).collect()
    }

    fn cut_down(&mut self, count: usize) {
        if self.clients.len() > 2 * count {
            let kept = [self.top(count, |own| own.requests), self.top(count, |own| own.refused)];
            self.clients = kept.into_iter().flatten().collect();
            self.is_estimated = true;
        }
    }
}

impl Leaders {
    pub fn add(&mut self, samples: Vec<Sample>, now: Millis) {
        let minute = now / MINUTE;
        if self.0.back().is_none_or(|last| last.minute < minute) {
            self.0.back_mut().into_iter().for_each(|last| last.cut_down(KEPT_FOR_GOOD));
            self.0.retain(|table| table.minute + HOUR / MINUTE >= minute);
            self.0.push_back(Table { minute, ..Table::default() });
        }
        let table = self.0.back_mut().expect("just added");
        for Sample { sender, weight, is_refused, .. } in samples {
            let requests = u64::from(weight);
            table.add(sender, Tally { requests, refused: if is_refused { requests } else { 0 } });
            table.is_estimated |= weight > 1;
            if table.clients.len() >= MOST_CLIENTS {
                table.cut_down(KEPT);
            }
        }
    }

    /// From the start of the minute that has the Unix time `since`.
    pub fn ranking(&self, since: Millis) -> Ranking {
        let mut sum = Table::default();
        for table in self.0.iter().filter(|table| table.minute >= since / MINUTE) {
            table.clients.iter().for_each(|(sender, tally)| sum.add(sender.clone(), *tally));
            sum.is_estimated |= table.is_estimated;
        }
        Ranking {
            busiest: sum.top(RANKED, |own| own.requests),
            most_refused: sum.top(RANKED, |own| own.refused),
            is_estimated: sum.is_estimated,
        }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_core::rules::Key;

    use super::*;

    #[test]
    fn leaders_stand_out_from_a_crowd_in_bounded_memory() {
        let sample = |client, is_refused| Sample {
            sender: Sender::Address(Key::V4(client)),
            weight: 1,
            is_refused,
            took: Default::default(),
        };
        let mut leaders = Leaders::default();
        let crowd = (100..30_100).map(|n| if n % 100 == 0 { 99_999 } else { n });
        leaders.add(crowd.map(|n| sample(n, false)).chain([sample(7, true)]).collect(), 0);
        assert!(leaders.0[0].clients.len() < MOST_CLIENTS);
        leaders.add(Vec::new(), MINUTE);
        let ranking = leaders.ranking(0);
        assert_eq!((ranking.busiest[0].1.requests, ranking.most_refused.len()), (300, 1));
        assert!(ranking.is_estimated && leaders.ranking(MINUTE).busiest.is_empty());
    }
}
