//! Where instances post what their watches have seen. It runs on the sync thread, with connections
//! of its own, so that its traffic and its failures hold up neither decisions nor bans.

use std::sync::mpsc as blocking;

use futures_util::future::try_join_all;
use redis::{Cmd, FromRedisValue, Value};
use tokio::sync::mpsc;
use tollgate_core::time::{Millis, SECOND};

use super::{servers::Servers, sync::in_time, target::Target};

/// Time enough for the news of a case to reach every instance.
const CLAIM_LASTS: Millis = 30 * SECOND;

/// Commands by their keys, and where their replies go.
type Job = (Vec<(String, Cmd)>, blocking::Sender<Vec<Value>>);

/// Its calls block, and give `None` while the store is down.
pub(crate) struct Board(mpsc::UnboundedSender<Job>);

pub(super) struct Clerk {
    target: Target,
    jobs: mpsc::UnboundedReceiver<Job>,
}

impl Board {
    pub(super) fn new(target: Target) -> (Self, Clerk) {
        let (send, jobs) = mpsc::unbounded_channel();
        (Self(send), Clerk { target, jobs })
    }

    /// Posts records, each with its key and how long it matters. Returns, for each key, the
    /// records of the other instances.
    pub fn swap(
        &self,
        instance: u64,
        posts: Vec<(String, Vec<u8>, Millis)>,
        now: Millis,
    ) -> Option<Vec<Vec<Vec<u8>>>> {
        let command = |(key, record, lasting): (String, Vec<u8>, Millis)| {
            let mut swap = redis::cmd("EVAL");
            swap.arg(include_str!("board.lua")).arg(1).arg(&key);
            swap.arg(&instance.to_be_bytes()[..]).arg(record).arg(lasting).arg(now);
            (key, swap)
        };
        self.run(posts.into_iter().map(command).collect())
    }

    /// Whether this instance is the first to ask for `key`.
    pub fn claim(&self, key: String) -> Option<bool> {
        let mut set = redis::cmd("SET");
        set.arg(&key).arg(1).arg("NX").arg("PX").arg(CLAIM_LASTS);
        self.run(vec![(key, set)])?.pop()
    }

    fn run<T: FromRedisValue>(&self, commands: Vec<(String, Cmd)>) -> Option<Vec<T>> {
        let (answer, answered) = blocking::channel();
        self.0.send((commands, answer)).ok()?;
        answered.recv().ok()?.into_iter().map(|reply| T::from_redis_value(reply).ok()).collect()
    }
}

impl Clerk {
    /// Connects at the first job, so a policy without watches opens no connection.
    pub async fn run(mut self) {
        let (mut servers, mut is_failing) = (None, false);
        while let Some((commands, answer)) = self.jobs.recv().await {
            // An idle connection may have been closed. Sending a record twice does no harm.
            let was_connected = servers.is_some();
            let mut result = self.send(&mut servers, &commands).await;
            if result.is_err() && was_connected {
                result = self.send(&mut servers, &commands).await;
            }
            match (&result, is_failing) {
                (Err(why), false) => {
                    tracing::warn!("the watches see only this instance's traffic for now: {why}")
                }
                (Ok(_), true) => tracing::info!("the watches see every instance's traffic again"),
                _ => {}
            }
            is_failing = result.is_err();
            result.into_iter().for_each(|replies| drop(answer.send(replies)));
        }
    }

    /// Leaves `kept` empty if a server fails.
    async fn send(
        &self,
        kept: &mut Option<Servers>,
        commands: &[(String, Cmd)],
    ) -> Result<Vec<Value>, String> {
        let work = async {
            let mut servers = match kept.take() {
                Some(servers) => servers,
                None => Servers::connect(&self.target).await?,
            };
            servers.refresh()?;
            // Connecting again would not bring that shard back any sooner.
            if !commands.iter().all(|(key, _)| servers.reaches(key)) {
                return Err(kept.insert(servers).layout.problems());
            }
            let replies = commands.iter().map(|(key, command)| servers.query(key, command));
            let replies = try_join_all(replies).await?;
            *kept = Some(servers);
            Ok(replies)
        };
        in_time(&self.target, work).await
    }
}
