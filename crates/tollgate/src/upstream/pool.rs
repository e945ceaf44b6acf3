//! One worker's idle connections to the origin.

use std::{
    cell::RefCell,
    collections::{HashSet, VecDeque},
    net::IpAddr,
    pin::pin,
    rc::Rc,
};

use futures_util::future::Either;
use http::{Request, Response};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use tokio::task::AbortHandle;
use tollgate_core::time::Millis;

use super::{Endpoint, Owner, login::PrivateConnections};
use crate::{
    config::{ProxySettings, UpstreamAddress},
    net::{Upload, UploadProgress, WorkerConfig},
};

pub const MAX_IDLE: usize = 1024;

/// Dropping hyper's sender does not end a connection that is stuck writing, so this does.
pub struct Http1 {
    pub sender: http1::SendRequest<Upload>,
    pub task: AbortHandle,
}

impl Drop for Http1 {
    fn drop(&mut self) {
        self.task.abort();
    }
}

pub enum UpstreamSender {
    Http1(Http1),
    Http2(http2::SendRequest<Upload>),
}

impl UpstreamSender {
    /// Not `async`, which would keep a second copy of the request in every waiting future.
    #[expect(clippy::result_large_err, reason = "the error hands the request back")]
    pub fn send(
        &mut self,
        request: Request<Upload>,
    ) -> impl Future<Output = Result<Response<Incoming>, TrySendError<Request<Upload>>>> {
        match self {
            Self::Http1(http1) => Either::Left(http1.sender.try_send_request(request)),
            Self::Http2(sender) => Either::Right(sender.try_send_request(request)),
        }
    }

    pub fn is_closed(&self) -> bool {
        match self {
            Self::Http1(http1) => http1.sender.is_closed(),
            Self::Http2(sender) => sender.is_closed(),
        }
    }

    /// Waits for the end of the last upload, and says whether another request can follow.
    pub async fn ready(&mut self) -> bool {
        match self {
            Self::Http1(http1) => http1.sender.ready().await.is_ok(),
            Self::Http2(sender) => !sender.is_closed(),
        }
    }

    pub fn into_pooled(
        self,
        pool: &Rc<Pool>,
        progress: Option<Rc<UploadProgress>>,
        reuse: Reuse,
    ) -> Option<PooledConnection> {
        match (self, reuse) {
            (Self::Http1(http1), reuse) => {
                return Some(PooledConnection { http1, pool: pool.clone(), progress, reuse });
            }
            (http2, Reuse::Private(owner)) => pool.private.keep(owner, http2),
            _ => {}
        }
        None
    }
}

/// Whom a connection may serve after the response at hand.
pub enum Reuse {
    Shared,
    Private(Box<Owner>),
    Never,
}

/// An HTTP/1 connection that a response is still coming on. Dropping it closes the connection.
pub struct PooledConnection {
    http1: Http1,
    pool: Rc<Pool>,
    progress: Option<Rc<UploadProgress>>,
    reuse: Reuse,
}

impl PooledConnection {
    pub fn give_back(self, config: &Rc<WorkerConfig>) {
        let Self { mut http1, pool, progress, reuse } = self;
        match reuse {
            Reuse::Shared => {}
            Reuse::Private(owner) => return pool.private.keep(owner, UpstreamSender::Http1(http1)),
            Reuse::Never => return,
        }
        if http1.sender.is_ready() {
            pool.put(http1, config.engine.clock().now());
        } else if !http1.sender.is_closed() {
            // The origin answered before the upload had ended.
            let config = config.clone();
            tokio::task::spawn_local(async move {
                let limit = config.settings.response_timeout.duration();
                let ready =
                    super::in_time(limit, progress.as_deref(), pin!(http1.sender.ready())).await;
                if let Some(Ok(())) = ready {
                    pool.put(http1, config.engine.clock().now());
                }
            });
        }
    }
}

/// It outlasts every reload that leaves the endpoint as it is, but not a change of its address.
pub struct Pool {
    pub endpoint: Endpoint,
    /// With the time of their last use, oldest first.
    idle: RefCell<VecDeque<(Http1, Millis)>>,
    /// Shared by all requests.
    http2: RefCell<Option<http2::SendRequest<Upload>>>,
    pub(super) private: PrivateConnections,
    /// The addresses that its connections were made to.
    pub(super) reached: RefCell<HashSet<IpAddr>>,
    /// Held while the HTTP/2 connection is being made, so that a burst makes only one.
    pub(super) connecting: tokio::sync::Mutex<()>,
}

impl Pool {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            endpoint,
            idle: RefCell::default(),
            http2: RefCell::default(),
            private: PrivateConnections::default(),
            reached: RefCell::default(),
            connecting: ().into(),
        }
    }

    /// For the origin's new address. Logins stay with the connections that they were made on.
    pub fn renewed(&self) -> Self {
        Self { private: self.private.take_all(), ..Self::new(self.endpoint.clone()) }
    }

    pub(super) fn take(&self, use_http2: bool) -> Option<UpstreamSender> {
        if use_http2 {
            return self
                .http2
                .borrow()
                .clone()
                .filter(|sender| !sender.is_closed())
                .map(UpstreamSender::Http2);
        }
        let mut idle = self.idle.borrow_mut();
        std::iter::from_fn(|| idle.pop_back())
            .find(|(http1, _)| http1.sender.is_ready())
            .map(|(http1, _)| UpstreamSender::Http1(http1))
    }

    fn put(&self, http1: Http1, now: Millis) {
        let mut idle = self.idle.borrow_mut();
        if idle.len() == MAX_IDLE {
            idle.pop_front();
        }
        idle.push_back((http1, now));
    }

    pub(super) fn set_http2(&self, sender: Option<http2::SendRequest<Upload>>) {
        self.http2.replace(sender);
    }

    /// Whether the origin's name has stopped leading to an address that was connected to. A look-up
    /// that fails says nothing.
    pub async fn has_moved(&self) -> bool {
        let UpstreamAddress::Tcp { host, port } = &self.endpoint.url.address else { return false };
        if self.reached.borrow().is_empty() {
            return false;
        }
        tokio::net::lookup_host((host.as_str(), *port)).await.is_ok_and(|found| {
            !self.reached.borrow().is_subset(&found.map(|address| address.ip()).collect())
        })
    }

    pub fn close_idle(&self, settings: &ProxySettings, now: Millis) {
        self.private.close_abandoned();
        if !settings.upstream_http2 {
            self.set_http2(None);
        }
        let mut idle = self.idle.borrow_mut();
        let stale =
            idle.partition_point(|(_, since)| since + settings.upstream_idle_timeout.0 <= now);
        idle.drain(..stale);
    }
}
