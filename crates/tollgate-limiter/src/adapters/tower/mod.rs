//! The limiter as a [tower](https://docs.rs/tower) layer, for axum, hyper and tonic.
//!
//! ```
//! use axum::{Router, routing::get};
//! use tollgate_limiter::{Caller, Limiter, Policy};
//!
//! #[derive(Clone)]
//! struct Session {
//!     user: String,
//! }
//!
//! let policy = Policy::parse("inline", "[[rule]]\nname = 'all'\nkey = 'user'\nlimit = '60/min'", &())?;
//! let layer = Limiter::builder(policy).build()?.layer().caller(|request| {
//!     // Put there by a layer that has already checked the credential.
//!     let session: &Session = request.extensions.get()?;
//!     Some(Caller::user(&*session.user))
//! });
//! let app: Router = Router::new().route("/", get(async || "hello")).layer(layer);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod body;
mod connection;
mod exchange;
mod future;
pub mod grpc;

use std::{
    sync::{Arc, Once},
    task::{Context, Poll},
};

use bytes::Bytes;
use http::{Request, Response, request::Parts};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

pub use self::{
    body::{RequestBody, ResponseBody},
    future::ResponseFuture,
};
use crate::{admission::caller::Caller, runtime::limiter::Limiter};

type BoxError = Box<dyn std::error::Error + Send + Sync>;
type Identify = dyn Fn(&Parts) -> Option<Caller> + Send + Sync;

/// Made by [`Limiter::layer`].
///
/// The peer's address is taken from the request's extensions: axum's `ConnectInfo<SocketAddr>`
/// (feature `axum`), tonic's `TcpConnectInfo` (feature `tonic`), a `SocketAddr` or a
/// [`Peer`](crate::Peer). Without one, requests get 500 and the log says why.
#[derive(Clone)]
#[must_use]
pub struct LimitLayer {
    limiter: Limiter,
    identify: Option<Arc<Identify>>,
}

impl Limiter {
    /// Enforces the policy on an HTTP service, with the answers that the proxy would give.
    pub fn layer(&self) -> LimitLayer {
        LimitLayer { limiter: self.clone(), identify: None }
    }
}

impl LimitLayer {
    /// Lets the application name a request's user and their tiers. With `None`, the policy's
    /// `[auth]` decides. Never name a user whose credential has not been verified.
    pub fn caller(
        self,
        identify: impl Fn(&Parts) -> Option<Caller> + Send + Sync + 'static,
    ) -> Self {
        Self { identify: Some(Arc::new(identify)), ..self }
    }
}

impl<S> Layer<S> for LimitLayer {
    type Service = LimitService<S>;

    fn layer(&self, inner: S) -> LimitService<S> {
        LimitService { inner, layer: Arc::new(self.clone()) }
    }
}

/// A service behind a [`LimitLayer`].
#[derive(Clone)]
pub struct LimitService<S> {
    inner: S,
    layer: Arc<LimitLayer>,
}

impl<S, In, Out> Service<Request<In>> for LimitService<S>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send + 'static,
    S::Error: Send,
    In: Body<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'static,
    Out: Send + 'static,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future, Out, S::Error>;

    fn poll_ready(&mut self, cx: &mut Context) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (head, body) = request.into_parts();
        let caller = self.layer.identify.as_ref().and_then(|identify| identify(&head));
        let engine = self.layer.limiter.engine();
        if let Some(tier) = caller.as_ref().and_then(|caller| caller.unknown_tier(engine.policy()))
        {
            static SAID: Once = Once::new();
            SAID.call_once(|| {
                tracing::error!(
                    "a caller was given the tier {tier:?}, which no rule that counts by user has"
                );
            });
        }
        exchange::begin(engine, head, RequestBody::new(body), caller, &mut self.inner)
    }
}

#[cfg(feature = "tonic")]
impl<S: tonic::server::NamedService> tonic::server::NamedService for LimitService<S> {
    const NAME: &'static str = S::NAME;
}
