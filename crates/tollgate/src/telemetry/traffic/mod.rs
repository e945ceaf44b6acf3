//! What the workers note of single requests, for the admin API: recent refusals, and samples.

mod recorder;
mod refusal;
mod ring;
mod sampler;

use parking_lot::Mutex;

pub use self::{
    recorder::Recorder,
    refusal::{Cause, Checked, Refusal},
    ring::{Missing, Refusals},
    sampler::{Requester, Sample, Sampler},
};

/// In case nobody collects them.
const MOST_SAMPLES_WAITING: usize = 500_000;

pub struct Traffic {
    pub refusals: Refusals,
    samples: Mutex<Vec<Sample>>,
}

impl Traffic {
    pub fn new() -> std::io::Result<Self> {
        let instance = format!("{:08x}", getrandom::u32().map_err(std::io::Error::other)?);
        Ok(Self { refusals: Refusals::new(instance), samples: Mutex::default() })
    }

    pub fn take_samples(&self) -> Vec<Sample> {
        std::mem::take(&mut self.samples.lock())
    }

    pub fn hand_over(&self, samples: Vec<Sample>) {
        let mut waiting = self.samples.lock();
        if waiting.len() < MOST_SAMPLES_WAITING {
            waiting.extend(samples);
        }
    }
}
