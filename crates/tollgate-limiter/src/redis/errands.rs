//! Looking at a client's counters in the store, and deleting them.

use std::sync::Arc;

use futures_util::future::try_join_all;
use ipnet::IpNet;
use tokio::sync::oneshot;
use tollgate_core::{algorithms::Counter, rules::Check, time::Millis};

use super::{
    binding::SharedRule,
    node::Terms,
    outcome::Outcome,
    servers::Servers,
    strikes,
    sync::{PATIENCE, Sync},
    wire::{CallBuilder, Recollection},
};
use crate::Engine;

/// A rule's counters, and the time at which they stood so.
type Reading = (Vec<Counter>, Millis);

/// Dropping one tells whoever asked that the store did not answer.
pub(super) struct Errand {
    checks: Vec<Check>,
    engine: Arc<Engine>,
    task: Task,
}

enum Task {
    Read(oneshot::Sender<Vec<Reading>>),
    Delete { strikes_of: Option<IpNet>, done: oneshot::Sender<()> },
}

impl Sync {
    pub async fn read(
        &self,
        checks: Vec<Check>,
        engine: Arc<Engine>,
    ) -> Result<Vec<Reading>, String> {
        let (answer, answered) = oneshot::channel();
        self.run(Errand { checks, engine, task: Task::Read(answer) }, answered).await
    }

    pub async fn delete(
        &self,
        checks: Vec<Check>,
        strikes_of: Option<IpNet>,
        engine: Arc<Engine>,
    ) -> Result<(), String> {
        let (done, answered) = oneshot::channel();
        self.run(Errand { checks, engine, task: Task::Delete { strikes_of, done } }, answered).await
    }

    async fn run<T>(&self, errand: Errand, answered: oneshot::Receiver<T>) -> Result<T, String> {
        let _ = self.errands.send(errand);
        answered.await.map_err(|_| "it did not answer".to_owned())
    }
}

impl Errand {
    /// Fails if a server does. One that needs a shard that is known to be down is dropped.
    pub async fn run(self, servers: &mut Servers) -> Result<(), String> {
        let Self { checks, engine, task } = self;
        let rules = &engine.shared.as_ref().expect("errands need a shared store").binding.rules;
        let mut keys: Vec<_> = checks.iter().map(|check| rules[check.rule].key_of(check)).collect();
        if let Task::Delete { strikes_of: Some(network), .. } = task {
            keys.push(strikes::key(&engine, network));
        }
        if !keys.iter().all(|key| servers.reaches(key)) {
            return Ok(());
        }
        match task {
            Task::Delete { done, .. } => {
                let delete = async |key| servers.query::<()>(key, redis::cmd("DEL").arg(key)).await;
                try_join_all(keys.iter().map(String::as_str).map(delete)).await?;
                let _ = done.send(());
            }
            Task::Read(answer) => {
                let virtual_time = engine.clock.is_virtual().then(|| engine.clock.now());
                let _ = answer.send(read(&checks, rules, virtual_time, servers).await?);
            }
        }
        Ok(())
    }
}

async fn read(
    checks: &[Check],
    rules: &[SharedRule],
    virtual_time: Option<Millis>,
    servers: &mut Servers,
) -> Result<Vec<Reading>, String> {
    // A merge of nothing changes nothing, and is answered with the counters.
    let look = |check: &Check| {
        let (rule, mut call) = (&rules[check.rule], CallBuilder::default());
        let nothing = |_| Recollection { age: 0, known: [0; 2], owed: [0; 2] };
        call.merge(rule, check, &rule.limits.iter().map(nothing).collect::<Vec<_>>());
        (0, call.finish())
    };
    let calls: Vec<_> = checks.iter().map(look).collect();
    let outcomes = servers.run(&calls, Terms::new(PATIENCE, 1, virtual_time)).await;
    let reading = |(check, outcome): (&Check, Outcome)| {
        let mut reply = outcome.into_reply()?;
        let (_, counters) =
            reply.next_item(&rules[check.rule].limits).ok_or("a reply is malformed")?;
        Ok((counters.to_vec(), virtual_time.unwrap_or(reply.time)))
    };
    checks.iter().zip(outcomes).map(reading).collect()
}
