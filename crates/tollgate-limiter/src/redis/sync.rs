//! The thread for what goes through the store besides decisions: events, strikes and errands. It
//! has connections of its own, so none of it can slow a request.

use std::{
    io,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use ipnet::IpNet;
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use super::{
    board::{Board, Clerk},
    errands::Errand,
    feed::Feed,
    servers::Servers,
    strikes,
    target::Target,
};
use crate::{
    Limiter,
    limiter::Shared,
    registry::{Event, Outbox, Registry},
};

/// How often other instances' events are asked for.
const POLL: Duration = Duration::from_millis(200);
/// Under a flood of refusals, this many milliseconds' strikes go in one step.
const STRIKES_PAUSE: Duration = Duration::from_millis(10);
const QUEUED_STRIKES: usize = 16_384;
pub(super) const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Sync {
    board: Board,
    pub(super) errands: mpsc::UnboundedSender<Errand>,
    is_current: Arc<AtomicBool>,
}

/// The thread's side, until it is started.
pub(crate) struct Syncer {
    target: Target,
    clerk: Option<Clerk>,
    errands: mpsc::UnboundedReceiver<Errand>,
    events: mpsc::UnboundedReceiver<Arc<Event>>,
    strikes: mpsc::Receiver<IpNet>,
    is_current: Arc<AtomicBool>,
}

impl Sync {
    pub(super) fn new(target: Target, registry: &Registry) -> (Self, Syncer) {
        let (send_errand, errands) = mpsc::unbounded_channel();
        let (send_event, events) = mpsc::unbounded_channel();
        let (send_strike, strikes) = mpsc::channel(QUEUED_STRIKES);
        registry.outbox.get_or_init(|| Outbox { events: send_event, strikes: send_strike });
        let is_current = Arc::<AtomicBool>::default();
        let (board, clerk) = Board::new(target.clone());
        (
            Self { board, errands: send_errand, is_current: is_current.clone() },
            Syncer { target, clerk: Some(clerk), errands, events, strikes, is_current },
        )
    }

    pub fn board(&self) -> &Board {
        &self.board
    }

    pub fn is_current(&self) -> bool {
        self.is_current.load(Relaxed)
    }
}

impl Syncer {
    /// The thread ends soon after the limiter is dropped.
    pub fn start(mut self, limiter: &Limiter) -> io::Result<()> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        self.clerk.take().map(|clerk| runtime.spawn(clerk.run()));
        let shared = Arc::downgrade(&limiter.0);
        let thread = std::thread::Builder::new().name("tollgate-sync".to_owned());
        thread.spawn(move || runtime.block_on(self.run(shared))).map(drop)
    }

    async fn run(mut self, shared: Weak<Shared>) {
        let mut last_problem = String::new();
        while shared.strong_count() > 0 {
            if let Ok(servers) = Servers::connect(&self.target).await
                && let Err(why) = self.serve(servers, &shared).await
            {
                // The same failure is news again once sharing has worked in between.
                if self.is_current.load(Relaxed) || why != last_problem {
                    tracing::warn!("bans are not being shared for now: {why}");
                }
                last_problem = why;
            }
            self.is_current.store(false, Relaxed);
            sleep(POLL).await;
            // The events are on disk, and go out after reconnecting. Each instance has counted
            // its own strikes.
            while self.events.try_recv().is_ok()
                || self.strikes.try_recv().is_ok()
                || self.errands.try_recv().is_ok()
            {}
        }
    }

    async fn serve(&mut self, mut servers: Servers, shared: &Weak<Shared>) -> Result<(), String> {
        let mut feed = Feed::default();
        let (mut strikes, mut errand) = (Vec::new(), None::<Errand>);
        while let Some(limiter) = shared.upgrade().map(Limiter) {
            while let Ok(event) = self.events.try_recv() {
                feed.publish(&event);
            }
            let had_strikes = !strikes.is_empty();
            let step = async {
                servers.refresh()?;
                if let Some(errand) = errand.take() {
                    errand.run(&mut servers).await?;
                }
                strikes::report(std::mem::take(&mut strikes), &servers, &limiter).await?;
                feed.step(&servers, &limiter).await
            };
            let has_more = in_time(&self.target, step).await?;
            self.is_current.store(feed.is_current(), Relaxed);
            drop(limiter);
            if had_strikes {
                sleep(STRIKES_PAUSE).await;
            }
            tokio::select! {
                biased;
                next = self.errands.recv() => errand = next,
                _ = self.strikes.recv_many(&mut strikes, QUEUED_STRIKES) => {}
                Some(event) = self.events.recv() => feed.publish(&event),
                () = sleep(if has_more { Duration::ZERO } else { POLL }) => {}
            }
        }
        Ok(())
    }
}

/// Gives up on work that the store does not answer.
pub(super) async fn in_time<T>(
    target: &Target,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let patience = PATIENCE.max(target.connect_timeout);
    timeout(patience, work).await.map_err(|_| "the store is not answering")?
}
