//! One thread's share of the proxy.

use std::{cell::RefCell, io, rc::Rc, sync::Arc, thread, time::Duration};

use tokio::{
    runtime::Builder,
    sync::mpsc::{Sender, UnboundedReceiver},
    task::spawn_local,
};
use tollgate_core::{Policy, config::settings};
use tollgate_limiter::{Engine, Limiter, StoreDriver};

use super::{
    Generation,
    allowance::Allowance,
    inbound::{
        Accepted, Gate, Watchdog, {self},
    },
    outbound::Pool,
};
use crate::telemetry::{
    Counts, Event,
    traffic::{Recorder, Sampler, Traffic},
};

/// How often timeouts on connections are looked at.
const TICK: Duration = Duration::from_millis(250);

/// Under load, finishing the work at hand before asking the kernel for more saves a tenth of the
/// CPU time, and sends more requests to the store at once.
const TASKS_PER_POLL: u32 = 1024;

pub enum Order {
    Serve(Accepted),
    Update(Arc<Generation>),
    /// Close some idle connections, and then drop the sender.
    MakeRoom(Sender<()>),
    Drain,
    Stop,
}

/// What only the first worker does.
pub struct FirstDuties {
    pub gate: Gate,
    pub driver: Option<StoreDriver>,
    pub limiter: Limiter,
}

/// A generation as one worker holds it: cloning this touches no memory that other cores use.
pub struct Site {
    pub generation: Arc<Generation>,
    pub pool: Pool,
}

impl Site {
    fn new(generation: Arc<Generation>) -> Rc<Self> {
        Rc::new(Self { generation, pool: Pool::default() })
    }

    pub fn engine(&self) -> &Engine {
        &self.generation.engine
    }

    pub fn policy(&self) -> &Policy {
        self.engine().policy()
    }

    pub fn settings(&self) -> &settings::Proxy {
        &self.policy().proxy
    }
}

pub struct Worker {
    index: usize,
    counts: Arc<Counts>,
    site: RefCell<Rc<Site>>,
    pub traffic: Arc<Traffic>,
    pub recorder: RefCell<Recorder>,
    pub sampler: Sampler,
    pub watchdog: Watchdog,
    pub body_allowance: Allowance,
}

impl Worker {
    pub fn site(&self) -> Rc<Site> {
        self.site.borrow().clone()
    }

    pub fn record(&self, event: Event) {
        self.counts.0[self.index].record(event);
    }

    async fn run(
        self: Rc<Self>,
        mut inbox: UnboundedReceiver<Order>,
        duties: Option<FirstDuties>,
    ) -> io::Result<()> {
        let mut accepting = None;
        if let Some(FirstDuties { gate, driver, limiter }) = duties {
            driver.map(spawn_local);
            // Until then, connections wait in the listener's queue rather than be counted locally.
            limiter.started().await;
            accepting = Some(gate.open(&self)?);
        }
        spawn_local(self.clone().keep_time());
        while let Some(order) = inbox.recv().await {
            match order {
                Order::Serve(accepted) => inbound::serve(&self, accepted),
                Order::Update(generation)
                    if Arc::ptr_eq(&generation.engine, &self.site().generation.engine) => {}
                Order::Update(generation) => drop(self.site.replace(Site::new(generation))),
                Order::MakeRoom(_working) => {
                    let now = self.site().engine().clock().now();
                    self.watchdog.make_room(now, || self.record(Event::ConnectionTooSlow));
                    // The connections give up their places when their tasks next run.
                    tokio::task::yield_now().await;
                }
                Order::Drain => {
                    drop(accepting.take());
                    self.watchdog.drain();
                }
                Order::Stop => break,
            }
        }
        Ok(())
    }

    async fn keep_time(self: Rc<Self>) {
        loop {
            tokio::time::sleep(TICK).await;
            let site = self.site();
            let now = site.engine().clock().now();
            self.watchdog.inspect(site.engine(), now, || self.record(Event::ConnectionTooSlow));
            site.pool.close_idle(site.settings(), now);
            self.traffic.hand_over(self.sampler.take());
        }
    }
}

pub fn spawn(
    index: usize,
    inbox: UnboundedReceiver<Order>,
    duties: Option<FirstDuties>,
    generation: Arc<Generation>,
    counts: Arc<Counts>,
    traffic: Arc<Traffic>,
) -> io::Result<thread::JoinHandle<()>> {
    let work = move || {
        let site = RefCell::new(Site::new(generation));
        let body_allowance = Allowance::default();
        let worker = Rc::new(Worker {
            index,
            counts,
            site,
            traffic,
            recorder: RefCell::default(),
            sampler: Sampler::default(),
            watchdog: Watchdog::default(),
            body_allowance,
        });
        let mut runtime = Builder::new_current_thread();
        let runtime =
            runtime.enable_all().event_interval(TASKS_PER_POLL).build_local(Default::default())?;
        let result = runtime.block_on(worker.run(inbox, duties));
        runtime.shutdown_background();
        result
    };
    thread::Builder::new().name(format!("tollgate-{index}")).spawn(move || {
        work().unwrap_or_else(|why: io::Error| tracing::error!("worker {index} failed: {why}"));
    })
}

/// Runs HTTP/2 streams on the worker that has their connection.
#[derive(Clone, Copy)]
pub struct SameThread;

impl<F: Future + 'static> hyper::rt::Executor<F> for SameThread {
    fn execute(&self, future: F) {
        spawn_local(future);
    }
}
