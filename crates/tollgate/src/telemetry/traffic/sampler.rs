//! Picks the requests that are timed and attributed: all of them in light traffic, and ever fewer
//! as a tick fills up.

use std::{
    cell::{Cell, RefCell},
    hash::BuildHasher,
    time::{Duration, Instant},
};

use tollgate_core::{Policy, Verdict, identity::UserId, rules::Key};

const SAMPLES_PER_STRIDE: usize = 64;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Requester {
    Address(Key),
    User(UserId),
}

impl Requester {
    /// Any order that stays the same.
    pub fn rank(&self) -> u64 {
        foldhash::fast::FixedState::default().hash_one(self)
    }
}

pub struct Sample {
    pub requester: Requester,
    /// How many requests it stands for.
    pub weight: u32,
    pub is_refused: bool,
    pub took: Duration,
}

pub struct Picked {
    weight: u32,
    since: Instant,
}

#[derive(Default)]
pub struct Sampler {
    to_skip: Cell<u32>,
    /// How many are skipped before the next pick.
    gap: Cell<u32>,
    samples: RefCell<Vec<Sample>>,
}

impl Sampler {
    #[inline]
    pub fn pick(&self) -> Option<Picked> {
        match self.to_skip.get().checked_sub(1) {
            Some(left) => {
                self.to_skip.set(left);
                None
            }
            None => Some(self.pick_this()),
        }
    }

    #[cold]
    fn pick_this(&self) -> Picked {
        let stride = 1 << (self.samples.borrow().len() / SAMPLES_PER_STRIDE).min(20);
        // Random, so that clients who take turns cannot fall between the picks.
        let gap = fastrand::u32(..2 * stride - 1);
        self.to_skip.set(gap);
        Picked { weight: self.gap.replace(gap) + 1, since: Instant::now() }
    }

    /// The time that the decision `waited` for the client's body is not its own.
    #[cold]
    pub fn note(
        &self,
        Picked { weight, since }: Picked,
        waited: Duration,
        policy: &Policy,
        verdict: &Verdict,
    ) {
        let took = since.elapsed().saturating_sub(waited);
        let requester = match &verdict.matched().user {
            Some(user) => Requester::User(user.clone()),
            None => Requester::Address(policy.clients().key(verdict.matched().client.address)),
        };
        self.samples.borrow_mut().push(Sample {
            requester,
            weight,
            is_refused: verdict.is_refused(),
            took,
        });
    }

    /// Ends a tick.
    pub fn take(&self) -> Vec<Sample> {
        self.to_skip.set(0);
        self.gap.set(0);
        self.samples.take()
    }
}

#[cfg(test)]
mod tests {
    use tollgate_core::Peer;

    use super::*;

    #[test]
    fn light_traffic_is_exact_and_a_flood_is_estimated_from_few_samples() {
        fastrand::seed(1);
        let policy = Policy::parse("policy", "[[rule]]\nname = 'a'\nlimit = '1/s'", &()).unwrap();
        let verdict =
            Verdict::banned(policy.clients().identify(Peer::Unix, &Default::default()), 1);
        let sampler = Sampler::default();
        let tick = |requests| {
            let picks = (0..requests).filter_map(|_| sampler.pick());
            picks.for_each(|picked| sampler.note(picked, Duration::ZERO, &policy, &verdict));
            let samples = sampler.take();
            (samples.len(), samples.iter().map(|sample| sample.weight).sum::<u32>())
        };
        let (samples, estimate) = tick(100_000);
        assert!(samples < 800 && (96_000..=100_000).contains(&estimate), "{samples} {estimate}");
        assert_eq!(tick(64), (64, 64));
    }
}
