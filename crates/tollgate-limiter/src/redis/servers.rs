//! Getting each call to the right server, and mending a Cluster that has lost some of them.
//!
//! The `redis` crate's own Cluster client sends a command again when its connection breaks, which
//! could charge a request twice. Here a call is sent again only if the server says it did not run.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, timeout},
};
use tollgate_core::config::{ServerAddress, Topology};

use super::{
    discovery,
    layout::Layout,
    node::{Sending, Terms},
    outcome::{Answer, Outcome},
    target::Target,
    wire::Call,
};

/// Enough for a redirection, a missing script and a corrected clock in a row.
const ATTEMPTS: usize = 5;
/// A demoted primary takes writes for some seconds more, so only the Sentinels can tell.
const ASK_SENTINELS_EVERY: Duration = Duration::from_millis(500);
const FAILOVER: &str = "the Sentinels have named another primary";
pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// A server that fails sooner than this after connecting keeps failing.
const STEADY: Duration = Duration::from_secs(1);

pub(super) struct Servers {
    target: Target,
    pub layout: Layout,
    /// When the layout was found.
    since: Instant,
    /// Ends when the Sentinels name another primary.
    sentinel_watch: JoinSet<()>,
    /// Runs while a Cluster is partly down, and ends with a better layout.
    repair: JoinSet<Layout>,
    has_new_loss: bool,
}

/// A call that has yet to run.
struct Pending {
    call: usize,
    shard: usize,
    is_asked: bool,
}

impl Servers {
    pub async fn connect(target: &Target) -> Result<Self, String> {
        Ok(Self::new(target, Layout::default().successor(target).await?))
    }

    pub fn new(target: &Target, layout: Layout) -> Self {
        let mut sentinel_watch = JoinSet::new();
        if let Topology::Sentinel { primary: name } = &target.url.topology {
            let primary = layout.shards[0].address.clone();
            sentinel_watch.spawn(until_failover(target.clone(), name.clone(), primary));
        }
        let (target, since, repair) = (target.clone(), Instant::now(), JoinSet::new());
        let mut servers =
            Self { target, layout, since, sentinel_watch, repair, has_new_loss: false };
        servers.restart_repair();
        servers
    }

    /// A dropped connection is replaced at once, but a server that keeps failing gets a rest.
    pub fn pause(&self) -> Duration {
        if self.since.elapsed() > STEADY { Duration::ZERO } else { RECONNECT_PAUSE }
    }

    fn restart_repair(&mut self) {
        self.repair = JoinSet::new();
        if !self.layout.is_whole() && !self.layout.is_down() {
            self.repair.spawn(until_better(self.target.clone(), self.layout.clone(), self.pause()));
        }
    }

    /// Takes up a finished repair, and says whether there was one.
    pub fn mend(&mut self) -> bool {
        let Some(Ok(layout)) = self.repair.try_join_next() else { return false };
        *self = Self::new(&self.target, layout);
        true
    }

    /// Waits for a repair and takes it up. `None` at once if none is under way.
    pub async fn mended(&mut self) -> Option<()> {
        let layout = self.repair.join_next().await?.ok()?;
        *self = Self::new(&self.target, layout);
        Some(())
    }

    /// Whether a shard has been lost since this was last asked.
    pub fn take_loss(&mut self) -> bool {
        std::mem::take(&mut self.has_new_loss)
    }

    /// Keeps up with the store between queries. After an error, connect again.
    pub fn refresh(&mut self) -> Result<(), String> {
        self.mend();
        if self.layout.is_down() {
            return Err(self.layout.problems());
        }
        self.sentinel_watch.try_join_next().map_or(Ok(()), |_| Err(FAILOVER.to_owned()))
    }

    fn shard_of(&self, key: &str) -> usize {
        self.layout.shard_of(|| discovery::slot(key.as_bytes()))
    }

    pub fn reaches(&self, key: &str) -> bool {
        self.layout.node(self.shard_of(key)).is_ok()
    }

    /// Sends a command to the server that has `key`. A redirection is an error: connect again.
    pub async fn query<T: redis::FromRedisValue>(
        &self,
        key: &str,
        command: &redis::Cmd,
    ) -> Result<T, String> {
        self.layout.node(self.shard_of(key))?.query(command).await
    }

    /// Runs each call once at most, and returns by the deadline. A call comes with the number of
    /// its batch. With no calls, runs an empty one on every server. A server that fails is lost.
    pub async fn run(&mut self, calls: &[(usize, Call)], terms: Terms) -> Vec<Outcome> {
        if self.sentinel_watch.try_join_next().is_some() {
            self.lose(0, &Outcome::NotRun(FAILOVER.to_owned()));
        }
        let route = |(call, shard)| Pending { call, shard, is_asked: false };
        let mut pending: Vec<_> = if calls.is_empty() {
            (0..self.layout.shards.len()).enumerate().map(route).collect()
        } else {
            let shards = calls.iter().map(|(_, call)| self.layout.shard_of(|| call.slot()));
            shards.enumerate().map(route).collect()
        };
        let mut outcomes: Vec<_> = pending.iter().map(|_| Outcome::NotRun(String::new())).collect();
        let mut failed = Vec::new();
        for attempt in 0..ATTEMPTS {
            pending.retain(|one| {
                let skip = |why: &&str| outcomes[one.call] = Outcome::Skipped((*why).to_owned());
                self.layout.node(one.shard).inspect_err(skip).is_ok()
            });
            pending.sort_by_key(|one| (one.shard, one.call));
            // Whatever sent a call back, the server that gets it now may lack the script. Among
            // several batches, one that came back for the script could run after a later one.
            let with_source = attempt > 0 || calls.last().is_some_and(|(batch, _)| *batch > 0);
            let answers = self.send(calls, &pending, with_source, terms).await;
            for (mut one, answer) in std::mem::take(&mut pending).into_iter().zip(answers) {
                let answerer = one.shard;
                let should_retry = self.follow_up(&mut one, &answer, terms.deadline).await;
                outcomes[one.call] = answer.outcome(&self.layout.shards[answerer].address);
                if should_retry {
                    pending.push(one);
                } else if outcomes[one.call].reply().is_none() {
                    failed.push(one);
                }
            }
            if pending.is_empty() || Instant::now() >= terms.deadline {
                break;
            }
        }
        // It is not a shard's fault if another used up the time for its second try.
        if failed.is_empty() {
            failed = pending;
        }
        failed.iter().for_each(|one| self.lose(one.shard, &outcomes[one.call]));
        if self.has_new_loss {
            self.restart_repair();
        }
        outcomes
    }

    /// `pending` is sorted by shard, and the answers are in its order.
    async fn send(
        &mut self,
        calls: &[(usize, Call)],
        pending: &[Pending],
        with_source: bool,
        terms: Terms,
    ) -> impl Iterator<Item = Answer> + use<> {
        let empty = (0, Call::default());
        let sending = |one: &Pending| {
            let (batch, call) = calls.get(one.call).unwrap_or(&empty);
            Sending { call, batch: *batch, is_asked: one.is_asked }
        };
        let sends = self.layout.shards.iter_mut().enumerate().filter_map(|(index, shard)| {
            let own: Vec<_> =
                pending.iter().filter(|one| one.shard == index).map(sending).collect();
            let node = shard.node.as_mut().ok().filter(|_| !own.is_empty())?;
            Some(async move { node.send(&own, with_source, terms).await })
        });
        join_all(sends).await.into_iter().flatten()
    }

    /// Whether to send the call again, to where `pending` then says.
    async fn follow_up(&mut self, pending: &mut Pending, answer: &Answer, by: Instant) -> bool {
        let Answer::Refused(refusal) = answer else { return matches!(answer, Answer::TooLate(_)) };
        let named_by = &self.layout.shards[pending.shard].address;
        let redirection = refusal.redirect_node().filter(|_| self.layout.is_cluster()).and_then(
            |(node, slot)| {
                let (host, port) = node.rsplit_once(':')?;
                Some((discovery::address(host, port.parse().ok()?, named_by), slot))
            },
        );
        let Some((address, slot)) = redirection else {
            return matches!(refusal.code(), Some("NOSCRIPT" | "TRYAGAIN"));
        };
        let known = self.layout.shards.len();
        pending.shard = self.layout.join(&self.target, address, by).await;
        pending.is_asked = refusal.code() == Some("ASK");
        if !pending.is_asked {
            self.layout.assign(slot.into(), pending.shard);
        }
        let is_news = pending.shard == known || !pending.is_asked;
        self.has_new_loss |= is_news && self.layout.node(pending.shard).is_err();
        true
    }

    fn lose(&mut self, shard: usize, outcome: &Outcome) {
        let shard = &mut self.layout.shards[shard];
        if let (Ok(_), Some(why)) = (&shard.node, outcome.problem()) {
            (shard.node, self.has_new_loss) = (Err(why), true);
        }
        if let Outcome::Overdue(late) = outcome {
            shard.late.push(late.clone());
        }
    }
}

async fn until_better(target: Target, layout: Layout, mut pause: Duration) -> Layout {
    loop {
        sleep(std::mem::replace(&mut pause, RECONNECT_PAUSE)).await;
        if let Ok(next) = layout.successor(&target).await
            && next.improves_on(&layout)
        {
            return next;
        }
    }
}

async fn until_failover(target: Target, name: String, primary: ServerAddress) {
    loop {
        sleep(ASK_SENTINELS_EVERY).await;
        let named = timeout(target.connect_timeout, discovery::primary(&target, &name)).await;
        if matches!(named, Ok(Ok(named)) if named != primary) {
            return;
        }
    }
}
