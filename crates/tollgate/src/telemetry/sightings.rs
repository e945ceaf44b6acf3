//! Clients that show a setting to be missing, kept for the health report.

use std::{
    net::IpAddr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;

const REPORTED_FOR: Duration = Duration::from_hours(1);

/// A private address that sent `X-Forwarded-For`, and is no trusted proxy.
pub static UNLISTED_PROXY: Sighting = Sighting::new();
/// A private address that connected directly and was refused, but cannot be banned.
pub static SPARED_PEER: Sighting = Sighting::new();
/// A Cloudflare Worker of a zone that the policy does not list.
pub static FOREIGN_WORKER: Sighting = Sighting::new();

/// Requests write to it once between two reports, so that they need no lock.
pub struct Sighting {
    is_unreported: AtomicBool,
    latest: Mutex<Option<(IpAddr, Instant)>>,
}

impl Sighting {
    const fn new() -> Self {
        Self { is_unreported: AtomicBool::new(false), latest: Mutex::new(None) }
    }

    pub(super) fn note(&self, address: IpAddr) {
        if !self.is_unreported.load(Relaxed) {
            *self.latest.lock() = Some((address, Instant::now()));
            self.is_unreported.store(true, Relaxed);
        }
    }

    /// The address, if it was seen since the last report or in the last hour.
    pub fn report(&self) -> Option<IpAddr> {
        let is_unreported = self.is_unreported.swap(false, Relaxed);
        let mut latest = self.latest.lock();
        let (address, seen) = latest.as_mut()?;
        if is_unreported {
            *seen = Instant::now();
        }
        (seen.elapsed() < REPORTED_FOR).then_some(*address)
    }
}
