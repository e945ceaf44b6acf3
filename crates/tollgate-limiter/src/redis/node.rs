//! A connection to one server.

use std::{future::poll_fn, time::Duration};

use futures_util::{
    FutureExt,
    future::{MaybeDone, join},
};
use redis::{InfoDict, aio::MultiplexedConnection};
use smallvec::SmallVec;
use tokio::time::{Instant, timeout_at};
use tollgate_core::{
    config::{ServerAddress, Topology},
    time::Millis,
};

use super::{
    discovery::check_cluster,
    outcome::{Answer, Flight, Late},
    target::{Target, describe, several},
    wire::{Call, Reply},
};

#[derive(Clone)]
pub(super) struct Node {
    address: ServerAddress,
    connection: MultiplexedConnection,
    /// The server's time in its last reply, and when that arrived.
    last_heard: (Millis, Instant),
    /// Its `maxmemory-policy`, if it said that it drops keys when it is full.
    pub eviction_policy: Option<String>,
}

/// The times that a round trip runs by.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// For each batch, from the reply to the one before: a store that keeps answering is not down.
    timeout: Duration,
    /// Of the whole trip.
    pub deadline: Instant,
    virtual_time: Option<Millis>,
}

impl Terms {
    pub fn new(timeout: Duration, batches: usize, virtual_time: Option<Millis>) -> Self {
        let length = (timeout * batches as u32).min(several(timeout));
        Self { timeout, deadline: Instant::now() + length, virtual_time }
    }

    fn after(&self, batches: u32) -> Instant {
        self.deadline.min(Instant::now() + self.timeout * batches)
    }
}

pub(super) struct Sending<'a> {
    pub call: &'a Call,
    pub batch: usize,
    /// A Cluster asked for it to be sent here.
    pub is_asked: bool,
}

impl Node {
    /// Also proves that the server will run the script, by running it on nothing.
    pub async fn connect(target: &Target, address: ServerAddress) -> Result<Self, String> {
        let mut connection = target.connect_to_server(&address).await?;
        let probe = Call::probe(target.probe_key.as_deref()).command(true, 0, None);
        let eviction_policy = eviction_policy(connection.clone());
        let (bytes, eviction_policy) =
            join(probe.query_async(&mut connection), eviction_policy).await;
        let reply = Reply::new(bytes.map_err(|why| describe(&address, &why))?);
        let time = reply.ok_or_else(|| format!("{address}: the script's reply is malformed"))?.time;
        let last_heard = (time, Instant::now());
        // There the probe has no key, and so proves less.
        if target.url.topology == Topology::Cluster {
            check_cluster(&address, connection.clone()).await?;
        }
        Ok(Self { address, connection, last_heard, eviction_policy })
    }

    /// Sends all the calls at once and in order, as one pipeline for each batch.
    pub async fn send(
        &mut self,
        calls: &[Sending<'_>],
        with_source: bool,
        terms: Terms,
    ) -> Vec<Answer> {
        let batches = || calls.chunk_by(|a, b| a.batch == b.batch);
        let launch = |(batch, turn)| {
            let with_source = with_source && turn == 1;
            MaybeDone::Future(self.flight(batch, with_source, terms.after(turn), terms))
        };
        let mut flights: SmallVec<_, 1> = batches().zip(1..).map(launch).collect();
        for next in 0..flights.len() {
            // Polling a flight is what sends it, so the later ones are polled too.
            let landing = poll_fn(|context| {
                let landed = flights[next].poll_unpin(context);
                flights[next + 1..].iter_mut().for_each(|later| _ = later.poll_unpin(context));
                landed
            });
            if timeout_at(terms.after(1), landing).await.is_err() {
                break;
            }
        }
        let mut answers = Vec::with_capacity(calls.len());
        for (batch, flight) in batches().zip(flights) {
            self.read(batch, flight, terms, &mut answers);
        }
        answers
    }

    fn flight(
        &self,
        calls: &[Sending],
        with_source: bool,
        deadline: Instant,
        terms: Terms,
    ) -> Flight {
        // The reply took time to arrive, so this errs on the early side.
        let not_after = self.last_heard.0
            + deadline.saturating_duration_since(self.last_heard.1).as_millis() as Millis;
        let mut pipeline = redis::Pipeline::with_capacity(calls.len());
        for (index, Sending { call, is_asked, .. }) in calls.iter().enumerate() {
            if *is_asked {
                pipeline.cmd("ASKING");
            }
            let with_source = with_source && index == 0;
            pipeline.add_command(call.command(with_source, not_after, terms.virtual_time));
        }
        let mut connection = self.connection.clone();
        Box::pin(async move { connection.send_packed_commands(&pipeline, 0, pipeline.len()).await })
    }

    fn read(
        &mut self,
        calls: &[Sending],
        flight: MaybeDone<Flight>,
        terms: Terms,
        answers: &mut Vec<Answer>,
    ) {
        match flight {
            MaybeDone::Done(Ok(values)) => {
                let mut values = values.into_iter();
                answers
                    .extend(calls.iter().map(|one| Answer::new(values.nth(one.is_asked.into()))));
                if let Some(Answer::Ran(reply) | Answer::TooLate(reply)) = answers.last() {
                    self.last_heard = (reply.time, Instant::now());
                }
            }
            MaybeDone::Done(Err(why)) => {
                answers.extend(calls.iter().map(|_| Answer::Lost(why.clone())))
            }
            MaybeDone::Future(flight) => {
                let (flight, mut replies) = (flight.shared(), 0);
                answers.extend(calls.iter().map(|one| {
                    replies += 1 + usize::from(one.is_asked);
                    Answer::Overdue(Late {
                        address: self.address.clone(),
                        flight: flight.clone(),
                        position: replies - 1,
                        deadline: terms.deadline,
                        patience: terms.timeout,
                    })
                }));
            }
            MaybeDone::Gone => unreachable!("no output is taken"),
        }
    }

    pub async fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T, String> {
        command
            .query_async(&mut self.connection.clone())
            .await
            .map_err(|why| describe(&self.address, &why))
    }
}

/// `None` too if the server will not say, as when an ACL denies `INFO`.
async fn eviction_policy(mut connection: MultiplexedConnection) -> Option<String> {
    let info: InfoDict =
        redis::cmd("INFO").arg("memory").query_async(&mut connection).await.ok()?;
    let (most, policy): (u64, String) = (info.get("maxmemory")?, info.get("maxmemory_policy")?);
    (most > 0 && policy != "noeviction").then_some(policy)
}
