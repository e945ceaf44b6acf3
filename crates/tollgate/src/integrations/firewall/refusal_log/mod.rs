//! `ban.log`: a line for each refusal that is a strike, for Fail2ban to count.

mod file;
mod line;
mod writer;

use std::{
    io,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread::{self, Thread},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tollgate_core::{Verdict, time::Millis};
use tollgate_limiter::{Engine, Limiter, Supervisor};

pub use self::file::LogFile;
use self::{line::Refusal, writer::Writer};
use super::Firewalls;

const QUEUE_LENGTH: usize = 65_536;

/// The thread polls, so that no request pays for waking it.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);

pub struct RefusalLog {
    queue: mpsc::Sender<Refusal>,
    has_dropped: AtomicBool,
    writer: Mutex<Writer>,
    thread: OnceLock<Thread>,
}

impl RefusalLog {
    pub fn start(
        limiter: &Limiter,
        firewalls: &Arc<Firewalls>,
        file: Option<LogFile>,
    ) -> io::Result<Arc<Self>> {
        let (queue, inbox) = mpsc::channel(QUEUE_LENGTH);
        let writer = Mutex::new(Writer::new(inbox, limiter.clone(), firewalls.clone()));
        let log =
            Arc::new(Self { queue, has_dropped: false.into(), writer, thread: OnceLock::new() });
        let (own, supervisor) = (log.clone(), limiter.supervisor());
        let spawned = thread::Builder::new()
            .name("tollgate-ban-log".to_owned())
            .spawn(move || own.run(&supervisor))?;
        log.thread.get_or_init(|| spawned.thread().clone());
        log.switch_to(file);
        Ok(log)
    }

    /// Never waits: a line that does not fit in the queue is dropped.
    #[inline]
    pub fn record(&self, engine: &Engine, verdict: &Verdict, now: Millis) {
        if engine.policy().ban().has_log()
            && let Some((address, rule)) = verdict.strike(engine.policy())
        {
            let at = engine.clock().unix_time(now);
            if self.queue.try_send(Refusal { at, address, rule: rule.name.clone() }).is_err() {
                self.has_dropped.store(true, Relaxed);
            }
        }
    }

    /// What is queued goes to the old file first.
    pub fn switch_to(&self, file: Option<LogFile>) {
        self.flush();
        self.writer.lock().switch_to(file);
        self.thread.get().map(Thread::unpark);
    }

    pub fn flush(&self) {
        self.writer.lock().write_batch(self.has_dropped.swap(false, Relaxed));
    }

    fn run(&self, supervisor: &Supervisor) {
        loop {
            let has_file = self.writer.lock().has_file();
            if has_file {
                thread::sleep(BATCH_INTERVAL)
            } else {
                thread::park()
            }
            supervisor.run("writing the ban log", || self.flush());
        }
    }
}
