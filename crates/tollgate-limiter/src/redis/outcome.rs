//! What became of a call, on time or late.

use std::time::Duration;

use futures_util::future::{BoxFuture, Shared};
use redis::{ErrorKind, RedisError, RedisResult, Value};
use tokio::time::{Instant, timeout_at};
use tollgate_core::config::ServerAddress;

use super::{
    target::{describe, silence},
    wire::Reply,
};

/// A pipeline on its way.
pub(super) type Flight = BoxFuture<'static, RedisResult<Vec<Value>>>;

/// What one server made of a call.
pub(super) enum Answer {
    Ran(Reply),
    /// The server refused it, so nothing was counted.
    Refused(RedisError),
    /// It came after its deadline, and did nothing.
    TooLate(Reply),
    /// It may or may not have run.
    Lost(RedisError),
    Overdue(Late),
}

/// The end of a call, after any redirections.
pub(super) enum Outcome {
    Ran(Reply),
    NotRun(String),
    /// Not sent, because its shard was known to be down.
    Skipped(String),
    Unknown(String),
    Overdue(Late),
}

/// A call that missed its deadline. Its reply, if one comes, says what must not be counted again.
#[derive(Clone)]
pub(super) struct Late {
    pub address: ServerAddress,
    pub flight: Shared<Flight>,
    /// Of its reply among the pipeline's.
    pub position: usize,
    /// Until then, the server may still run it.
    pub deadline: Instant,
    /// How long the reply is waited for past that, once the store is back.
    pub patience: Duration,
}

impl Answer {
    pub fn new(value: Option<Value>) -> Self {
        let reply = match value {
            Some(Value::ServerError(why)) => return Self::Refused(why.into()),
            Some(Value::BulkString(bytes)) => Reply::new(bytes),
            _ => None,
        };
        match reply {
            Some(reply) if reply.was_in_time => Self::Ran(reply),
            Some(reply) => Self::TooLate(reply),
            None => Self::Lost(
                (ErrorKind::UnexpectedReturnType, "the script's reply is malformed").into(),
            ),
        }
    }

    pub fn outcome(self, address: &ServerAddress) -> Outcome {
        match self {
            Self::Ran(reply) => Outcome::Ran(reply),
            Self::Refused(why) => Outcome::NotRun(describe(address, &why)),
            Self::TooLate(_) => Outcome::NotRun(format!("{address}: too slow for store.timeout")),
            Self::Lost(why) => Outcome::Unknown(describe(address, &why)),
            Self::Overdue(late) => Outcome::Overdue(late),
        }
    }
}

impl Outcome {
    pub fn reply(&self) -> Option<&Reply> {
        if let Self::Ran(reply) = self { Some(reply) } else { None }
    }

    /// Why there is no reply.
    pub fn problem(&self) -> Option<String> {
        match self {
            Self::Ran(_) => None,
            Self::NotRun(why) | Self::Skipped(why) | Self::Unknown(why) => Some(why.clone()),
            Self::Overdue(late) => Some(silence(&late.address)),
        }
    }

    pub fn into_reply(self) -> Result<Reply, String> {
        match self {
            Self::Ran(reply) => Ok(reply),
            other => Err(other.problem().unwrap_or_default()),
        }
    }
}

impl Late {
    pub async fn wait(&self) {
        if self.flight.peek().is_none() {
            let until = self.deadline.max(Instant::now()) + self.patience;
            let _ = timeout_at(until, self.flight.clone()).await;
        }
    }

    /// As far as [`wait`](Self::wait) has learnt it.
    pub fn outcome(&self) -> Outcome {
        match self.flight.peek() {
            Some(Ok(values)) => {
                Answer::new(values.get(self.position).cloned()).outcome(&self.address)
            }
            _ => Outcome::Unknown(silence(&self.address)),
        }
    }
}
