//! The proxy's own counts, kept apart for each worker so that no cache line is shared.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use tollgate_core::Verdict;

#[derive(Clone, Copy)]
pub enum TrafficEvent {
    Allowed,
    Refused,
    /// Allowed, and counted as that too.
    ShadowRefused,
    Banned,
    Suspended,
    Invalid,
    OriginFailed,
    OriginTimedOut,
    ConnectionOverCap,
    ConnectionTooSlow,
}

impl TrafficEvent {
    #[inline]
    pub fn of(verdict: &Verdict) -> Self {
        match verdict {
            _ if verdict.ban().is_some() => Self::Banned,
            _ if verdict.is_suspended() => Self::Suspended,
            _ if verdict.is_refused() => Self::Refused,
            _ => Self::Allowed,
        }
    }
}

#[derive(Default)]
#[repr(align(64))]
pub struct WorkerCounts {
    events: [AtomicU64; TrafficEvent::ConnectionTooSlow as usize + 1],
    pub connections: AtomicUsize,
}

impl WorkerCounts {
    /// Only the worker's own thread may call this.
    pub fn record(&self, event: TrafficEvent) {
        let count = &self.events[event as usize];
        count.store(count.load(Relaxed) + 1, Relaxed);
    }
}

pub struct Counts(pub Box<[WorkerCounts]>);

impl Counts {
    pub fn new(workers: usize) -> Self {
        Self((0..workers).map(|_| WorkerCounts::default()).collect())
    }

    pub fn total(&self, event: TrafficEvent) -> u64 {
        self.0.iter().map(|worker| worker.events[event as usize].load(Relaxed)).sum()
    }

    pub fn connections(&self) -> usize {
        self.0.iter().map(|worker| worker.connections.load(Relaxed)).sum()
    }
}
