//! The task that owns the connections: one round trip at a time, each for all that is waiting.

use std::{pin::pin, sync::Arc, time::Duration};

use smallvec::SmallVec;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    task::yield_now,
    time::{Instant, sleep},
};
use tollgate_core::time::Millis;

use super::{
    Common,
    arrears::Arrears,
    batch::{Batch, Work},
    layout::Layout,
    node::Terms,
    outcome::Outcome,
    queue::Queue,
    servers::{RECONNECT_PAUSE, Servers},
    target::Target,
    wire::LEASE,
};
use crate::Clock;

/// An idle connection is tried this often, so that an outage shows before a request meets it.
const HEARTBEAT: Duration = Duration::from_secs(1);
const RENEW_EVERY: Millis = LEASE / 5;
/// How many debts and changed places ride along with a trip, beyond those that its requests need.
const RIDERS: usize = 256;
/// With this many requests in the last trip and the queue, the thread is busy. Finishing those
/// under way brings their clients' next ones into the trip, which saves 7% of the CPU time.
const BUSY: usize = 8;
/// A larger trip is hardly cheaper for each request.
const AMPLE: usize = 128;
/// From a verdict to the origin, back to the client, and in again.
const BUSY_TURNS: usize = 3;

pub(super) struct Driver {
    target: Target,
    common: Arc<Common>,
    queue: Queue,
    clock: Clock,
    arrears: Arrears,
    /// How many were waiting for it.
    last_trip: usize,
}

impl Driver {
    pub fn new(
        target: Target,
        common: Arc<Common>,
        inbox: UnboundedReceiver<Work>,
        clock: Clock,
    ) -> Self {
        Self {
            target,
            common,
            queue: Queue::new(inbox),
            clock,
            arrears: Arrears::default(),
            last_trip: 0,
        }
    }

    pub async fn run(mut self) {
        let (mut pause, mut lost) = (Duration::ZERO, Layout::default());
        while let Some(mut servers) = self.connect(pause, lost).await
            && self.serve(&mut servers).await.is_some()
        {
            (pause, lost) = (servers.pause(), servers.layout);
        }
    }

    fn timeout(&self) -> Duration {
        self.common.binding.load().as_ref().map_or(Duration::ZERO, |binding| binding.timeout)
    }

    /// `None` once the limiter is gone.
    async fn connect(&mut self, pause: Duration, lost: Layout) -> Option<Servers> {
        // The first requests may wait for the first connection as long as for any reply.
        let patience = if self.common.health.is_down() { Duration::ZERO } else { self.timeout() };
        let (target, common) = (&self.target, &*self.common);
        let mut connecting = pin!(async {
            sleep(pause).await;
            loop {
                match lost.successor(target).await {
                    Ok(layout) => return Servers::new(target, layout),
                    Err(why) => common.health.set_down(why),
                }
                sleep(RECONNECT_PAUSE).await;
            }
        });
        let (mut first_wait, mut is_waiting) = (pin!(sleep(patience)), true);
        loop {
            tokio::select! {
                servers = &mut connecting => return Some(servers),
                () = &mut first_wait, if is_waiting => {
                    is_waiting = false;
                    common.health.open_breaker();
                }
                work = self.queue.pop(), if !is_waiting => match work? {
                    Work::Decide(job) => drop(job.fall_back(self.clock.now(), common)),
                    Work::Refund(items, _) => self.arrears.refunds.extend(items),
                },
            }
        }
    }

    /// Puts servers that have come into reach to use.
    fn resume(&mut self, servers: &Servers) {
        self.arrears.resume(&servers.layout, &self.common);
        self.common.health.follow(&servers.layout);
    }

    /// Returns when every server has failed, or with `None` once the limiter is gone.
    async fn serve(&mut self, servers: &mut Servers) -> Option<()> {
        self.resume(servers);
        let mut heartbeat = tokio::time::interval_at(Instant::now() + HEARTBEAT, HEARTBEAT);
        heartbeat.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        let permits = self.common.binding().mirror.permits.clone();
        let mut next_renewal = self.clock.now() + RENEW_EVERY;
        while !servers.layout.is_down() {
            if servers.mend() {
                self.resume(servers);
            }
            if self.arrears.refunds.is_empty()
                && !self.common.ledger.has_due()
                && !permits.lock().has_stale()
            {
                tokio::select! {
                    biased;
                    ready = self.queue.ready() => ready?,
                    () = permits.changed.notified() => if !permits.lock().has_stale() { continue },
                    Some(()) = servers.mended() => self.resume(servers),
                    _ = heartbeat.tick() => {}
                }
            }
            if self.clock.now() >= next_renewal {
                next_renewal = self.clock.now() + RENEW_EVERY;
                permits.lock().renew_all();
            }
            self.gather().await;
            self.last_trip = self.queue.len();
            heartbeat.reset();
            self.round_trip(servers).await;
        }
        Some(())
    }

    /// Lets the requests that have reached this thread's sockets join the trip. It never waits: a
    /// turn only gives way to work that is ready.
    async fn gather(&mut self) {
        yield_now().await;
        for _ in 0..BUSY_TURNS {
            let waiting = self.queue.len();
            if self.last_trip + waiting < BUSY || waiting >= AMPLE {
                return;
            }
            yield_now().await;
        }
    }

    async fn round_trip(&mut self, servers: &mut Servers) {
        let (now, common) = (self.clock.now(), &*self.common);
        let virtual_time = self.clock.is_virtual().then_some(now);
        let (mut batches, mut calls) = (SmallVec::<_, 1>::new(), Vec::new());
        for load in self.queue.take(&mut self.arrears.refunds, now, common) {
            // In a later batch, a rider could undo the places that an earlier one was granted.
            let riders = if batches.is_empty() { RIDERS } else { 0 };
            let mut batch = Batch::new(load.refunds, load.jobs, riders, common, virtual_time);
            let own = batch.calls(servers.layout.is_cluster(), now);
            let number = batches.len();
            batches.push((batch, own.len(), load.awaiting_refunds));
            calls.extend(own.into_iter().map(|call| (number, call)));
        }

        // Time in the queue does not count: the trips ahead were answered, so a backlog is no outage.
        let (sent, terms) =
            (Instant::now(), Terms::new(self.timeout(), batches.len(), virtual_time));
        let outcomes = servers.run(&calls, terms).await;
        if !outcomes.iter().all(|outcome| matches!(outcome, Outcome::Skipped(_))) {
            common.health.note_round_trip(sent.elapsed());
        }
        // Before any answer, so that no client's next request waits for a server that has failed.
        if servers.take_loss() {
            common.health.follow(&servers.layout);
        }
        let (mut outcomes, mut left) = (outcomes.into_iter(), batches.len());
        for (batch, calls, _awaiting_refunds) in batches {
            left -= 1;
            // A heartbeat has outcomes, but no calls.
            let own = outcomes.by_ref().take(if left == 0 { usize::MAX } else { calls }).collect();
            batch.settle(own, self.clock.now(), &mut self.arrears, common);
        }
    }
}
