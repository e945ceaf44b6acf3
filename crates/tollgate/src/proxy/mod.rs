//! The reverse proxy, and the decision listener that shares its workers.
//!
//! Each worker is a thread with its own runtime, client connections and upstream connections, so
//! a request never changes thread. `inbound` faces the clients, `outbound` the origin, and
//! `exchange` takes one request from the one to the other.

mod allowance;
mod exchange;
mod inbound;
mod outbound;
mod socket;
mod stall;
mod transport;
mod worker;

use std::{io, num::NonZeroUsize, sync::Arc, thread, time::Duration};

use tokio::sync::mpsc::{
    UnboundedSender, {self},
};
use tollgate_core::Policy;
use tollgate_limiter::{Engine, Limiter, StoreDriver};

use self::{
    inbound::Gate,
    worker::{FirstDuties, Order},
};
pub use self::{
    inbound::{Door, Listener},
    socket::Socket,
    transport::Transport,
};
use crate::{
    integrations::firewall::RefusalLog,
    telemetry::{Counts, Traffic},
};

/// The most that an HTTP/1 connection buffers in each direction.
const BUFFER_SIZE: usize = 128 * 1024;

/// What a reload replaces.
struct Generation {
    engine: Arc<Engine>,
    transport: Transport,
    refusal_log: Arc<RefusalLog>,
}

pub struct Proxy {
    workers: Vec<UnboundedSender<Order>>,
    threads: Vec<thread::JoinHandle<()>>,
    counts: Arc<Counts>,
    traffic: Arc<Traffic>,
    refusal_log: Arc<RefusalLog>,
}

impl Proxy {
    pub fn workers(policy: &Policy) -> usize {
        policy
            .proxy
            .workers
            .or_else(|| thread::available_parallelism().ok())
            .map_or(1, NonZeroUsize::get)
    }

    /// The first worker runs the store's `driver`, if there is one.
    pub fn start(
        listeners: Vec<(Door, Listener)>,
        limiter: &Limiter,
        driver: Option<StoreDriver>,
        transport: Transport,
        refusal_log: Arc<RefusalLog>,
    ) -> io::Result<Self> {
        let engine = limiter.engine();
        let count = Self::workers(engine.policy());
        let generation =
            Arc::new(Generation { engine, transport, refusal_log: refusal_log.clone() });
        let counts = Arc::new(Counts::new(count));
        let traffic = Arc::new(Traffic::new()?);
        let (workers, inboxes): (Vec<_>, Vec<_>) =
            (0..count).map(|_| mpsc::unbounded_channel()).unzip();
        // The first worker also accepts, so that with one worker a connection wakes no other thread.
        let gate = Gate::new(listeners, workers.clone(), counts.clone())?;
        let mut duties = Some(FirstDuties { gate, driver, limiter: limiter.clone() });
        let spawn = |(index, inbox)| {
            worker::spawn(
                index,
                inbox,
                duties.take(),
                generation.clone(),
                counts.clone(),
                traffic.clone(),
            )
        };
        let threads = inboxes.into_iter().enumerate().map(spawn).collect::<io::Result<_>>()?;
        Ok(Self { workers, threads, counts, traffic, refusal_log })
    }

    pub fn counts(&self) -> Arc<Counts> {
        self.counts.clone()
    }

    pub fn traffic(&self) -> Arc<Traffic> {
        self.traffic.clone()
    }

    pub fn update(&self, engine: Arc<Engine>, transport: Transport) {
        let generation =
            Arc::new(Generation { engine, transport, refusal_log: self.refusal_log.clone() });
        self.tell_all(|| Order::Update(generation.clone()));
    }

    /// Resolves if a worker dies.
    pub async fn failure(&self) {
        while !self.workers.iter().any(UnboundedSender::is_closed) {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// Stops accepting, and waits for the open connections to finish what they are doing.
    pub async fn drain(&self) {
        self.tell_all(|| Order::Drain);
        while self.counts.connections() > 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// Once this returns, no request is charged.
    pub fn stop(self) {
        self.tell_all(|| Order::Stop);
        self.threads.into_iter().for_each(|thread| drop(thread.join()));
    }

    fn tell_all(&self, order: impl Fn() -> Order) {
        self.workers.iter().for_each(|worker| drop(worker.send(order())));
    }
}
