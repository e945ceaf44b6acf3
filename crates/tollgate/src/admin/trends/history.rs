//! Counts of requests for each step of the last hour.

use std::{
    array,
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use tollgate_core::time::{HOUR, Millis, SECOND};

pub const STEP: Millis = 2 * SECOND;
const POINTS: usize = 150;
const MOST_RULES_A_STEP: usize = 64;
const MOST_RULES_CHARTED: usize = 20;

/// Allowed, refused, shadow-refused and blocked.
type Totals = [u64; 4];
/// The first three of those.
type RuleTotals = [u64; 3];
type ActiveRules = Vec<(Arc<str>, RuleTotals)>;

#[derive(Default)]
pub struct History {
    /// Newest first.
    steps: VecDeque<(Totals, ActiveRules)>,
    /// The Unix time of the last step, and the running counts then.
    end: Millis,
    totals: Totals,
    rules: HashMap<Arc<str>, RuleTotals>,
}

/// Each series is oldest first.
pub struct Chart {
    pub start: Millis,
    pub step: Millis,
    pub total: [Vec<u64>; 4],
    /// Busiest first.
    pub rules: Vec<(Arc<str>, [Vec<u64>; 3])>,
}

/// A count that fell has started again, as when a rule was removed and put back.
fn growth<const N: usize>(before: [u64; N], now: [u64; N]) -> [u64; N] {
    array::from_fn(|index| now[index].checked_sub(before[index]).unwrap_or(now[index]))
}

fn plot<const N: usize>(series: &mut [Vec<u64>; N], point: usize, counts: &[u64; N]) {
    for (line, count) in series.iter_mut().zip(counts) {
        line.resize(POINTS, 0);
        line[point] += count;
    }
}

impl History {
    /// Ends a step, given the running counts.
    pub fn add<'a>(
        &mut self,
        totals: Totals,
        rules: impl Iterator<Item = (&'a str, RuleTotals)>,
        now: Millis,
    ) {
        let (mut earlier, mut active) = (std::mem::take(&mut self.rules), Vec::new());
        for (name, counts) in rules.filter(|(_, counts)| *counts != RuleTotals::default()) {
            let (name, before) = earlier.remove_entry(name).unwrap_or((name.into(), [0; 3]));
            active.extend((counts != before).then(|| (name.clone(), growth(before, counts))));
            self.rules.insert(name, counts);
        }
        active.sort_by_key(|(_, counts)| Reverse(counts.iter().sum::<u64>()));
        active.truncate(MOST_RULES_A_STEP);
        active.shrink_to_fit();
        self.steps.push_front((growth(self.totals, totals), active));
        self.steps.truncate((HOUR / STEP) as usize);
        (self.totals, self.end) = (totals, now);
    }

    /// `period` is a multiple of five minutes.
    pub fn chart(&self, period: Millis) -> Chart {
        let steps_a_point = (period / STEP) as usize / POINTS;
        let (mut total, mut rules) = (array::from_fn(|_| vec![0; POINTS]), HashMap::new());
        for (age, (totals, active)) in self.steps.iter().take(POINTS * steps_a_point).enumerate() {
            let point = POINTS - 1 - age / steps_a_point;
            plot(&mut total, point, totals);
            for (name, counts) in active {
                plot(rules.entry(name.clone()).or_default(), point, counts);
            }
        }
        let mut rules = Vec::from_iter(rules);
        rules.sort_by_cached_key(|(name, series)| {
            (Reverse(series.iter().flatten().sum::<u64>()), name.clone())
        });
        rules.truncate(MOST_RULES_CHARTED);
        Chart { start: self.end.saturating_sub(period), step: period / POINTS as u64, total, rules }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_core::time::MINUTE;

    use super::*;

    #[test]
    fn a_chart_adds_up_the_steps_of_its_period() {
        let mut history = History::default();
        for step in 1..=2000 {
            let rules = [("early", [step.min(1000), 0, 0]), ("steady", [0, step, 0])];
            history.add([step * 3, step, 0, 0], rules.into_iter(), step * STEP);
        }
        let (short, long) = (history.chart(5 * MINUTE), history.chart(HOUR));
        assert_eq!((short.start, short.step), (1850 * STEP, STEP));
        assert_eq!((&short.total[0], &long.total[0]), (&vec![3; POINTS], &vec![36; POINTS]));
        assert_eq!((short.rules.len(), &*long.rules[1].0), (1, "early"));
        assert_eq!(long.rules[1].1[0].iter().sum::<u64>(), 800);
    }
}
