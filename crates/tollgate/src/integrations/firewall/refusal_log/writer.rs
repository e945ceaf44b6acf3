//! Moving queued refusals to the file, and saying how that goes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::ensure;
use tokio::sync::mpsc::Receiver;
use tollgate_limiter::Limiter;

use super::{LogFile, line::Refusal};
use crate::integrations::firewall::Firewalls;

/// How often a failed write is retried, and an idle file is checked for rotation.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Long enough for monitoring to see a loss.
const LOSS_SHOWN_FOR: Duration = Duration::from_secs(60);

pub struct Writer {
    inbox: Receiver<Refusal>,
    limiter: Limiter,
    firewalls: Arc<Firewalls>,
    file: Option<LogFile>,
    /// What a failed write left. Until it is written, new lines wait in the queue.
    unwritten: Vec<u8>,
    tried_at: Instant,
    dropped_at: Option<Instant>,
}

impl Writer {
    pub fn new(inbox: Receiver<Refusal>, limiter: Limiter, firewalls: Arc<Firewalls>) -> Self {
        let tried_at = Instant::now();
        Self {
            inbox,
            limiter,
            firewalls,
            file: None,
            unwritten: Vec::new(),
            tried_at,
            dropped_at: None,
        }
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn switch_to(&mut self, file: Option<LogFile>) {
        self.file = file;
        if self.has_file() {
            self.write();
        } else {
            while self.inbox.try_recv().is_ok() {}
            (self.unwritten, self.dropped_at) = (Vec::new(), None);
            self.firewalls.refusal_log.note_unused();
        }
    }

    pub fn write_batch(&mut self, has_dropped: bool) {
        if has_dropped {
            self.dropped_at = Some(Instant::now());
        }
        let has_new_batch = self.unwritten.is_empty() && !self.inbox.is_empty();
        if has_new_batch || self.tried_at.elapsed() >= CHECK_INTERVAL {
            self.write();
        }
    }

    fn write(&mut self) {
        let Some(file) = &mut self.file else { return };
        self.tried_at = Instant::now();
        let mut write = || {
            if !self.unwritten.is_empty() {
                file.append(&mut self.unwritten)?;
            }
            let engine = self.limiter.engine();
            for refusal in (0..self.inbox.len()).map_while(|_| self.inbox.try_recv().ok()) {
                self.unwritten.extend(refusal.line(engine.policy().clients()).bytes());
            }
            file.append(&mut self.unwritten)?;
            ensure!(
                self.dropped_at.is_none_or(|at| at.elapsed() >= LOSS_SHOWN_FOR),
                "lines were dropped in the last minute: refusals came faster than they were written"
            );
            Ok(())
        };
        self.firewalls.refusal_log.note(&write());
    }
}
