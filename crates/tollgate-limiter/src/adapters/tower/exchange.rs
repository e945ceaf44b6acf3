//! One request through the layer: decided, then refused or served.

use std::{
    pin::pin,
    sync::{Arc, Once},
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, Request, Response, StatusCode, Uri, request::Parts};
use http_body::Body;
use tollgate_core::{BadRequest, Peer, rules::Mode};
use tower_service::Service;

use super::{BoxError, RequestBody, ResponseBody, ResponseFuture, connection, grpc};
use crate::admission::{Admission, caller::Caller, engine::Engine};

#[inline]
pub(super) fn begin<S, In, Out>(
    engine: Arc<Engine>,
    head: Parts,
    mut body: RequestBody<In>,
    caller: Option<Caller>,
    inner: &mut S,
) -> ResponseFuture<S::Future, Out, S::Error>
where
    S: Service<Request<RequestBody<In>>, Response = Response<Out>> + Clone + Send + 'static,
    S::Future: Send + 'static,
    S::Error: Send,
    In: Body<Data = Bytes, Error: Into<BoxError>> + Unpin + Send + 'static,
    Out: Send + 'static,
{
    let (known_peer, has_body) = (connection::peer(&head), !body.is_end_stream());
    let peer = known_peer.unwrap_or(Peer::Unix);
    let request = as_sent(&head, peer, has_body);
    let mut exchange = Exchange {
        admission: Admission::new(engine, &request),
        grpc: grpc::Protocol::of(&head.headers),
    };
    if known_peer.is_none() {
        return ResponseFuture::answered(exchange.no_peer(request.uri));
    }

    if !exchange.admission.may_wait() {
        let decided = pin!(exchange.admission.decide(&request, &mut body, caller.as_ref().into()))
            .now_or_never()
            .expect("it has nothing to wait for");
        if let Some(response) = exchange.turn_away(decided, request.uri) {
            return ResponseFuture::answered(response);
        }
        let target = exchange.admission.awaits_response().then(|| request.uri.clone());
        let served = inner.call(exchange.pass_on(head, body));
        return match target {
            Some(target) => ResponseFuture::waiting(exchange.settle(served, target)),
            None => ResponseFuture::serving(served, exchange),
        };
    }

    // The one that was polled ready goes with the request.
    let clone = inner.clone();
    let mut inner = std::mem::replace(inner, clone);
    ResponseFuture::waiting(async move {
        let request = as_sent(&head, peer, has_body);
        let decided = exchange.admission.decide(&request, &mut body, caller.as_ref().into()).await;
        if let Some(response) = exchange.turn_away(decided, request.uri) {
            return Ok(response);
        }
        let target = request.uri.clone();
        let served = inner.call(exchange.pass_on(head, body));
        exchange.settle(served, target).await
    })
}

fn as_sent(head: &Parts, peer: Peer, has_body: bool) -> tollgate_core::Request<'_> {
    let request = tollgate_core::Request::new(head, peer);
    tollgate_core::Request { uri: connection::target(head), has_body, ..request }
}

/// What is kept of a request once it has gone to the service.
pub(super) struct Exchange {
    admission: Admission,
    grpc: Option<grpc::Protocol>,
}

impl Exchange {
    /// The layer's own answer, unless the request passes. Logs each rule that refuses it, or would
    /// if it were not in shadow.
    #[inline(always)]
    fn turn_away<B>(
        &self,
        decided: Result<(), BadRequest>,
        target: &Uri,
    ) -> Option<Response<ResponseBody<B>>> {
        let admission = &self.admission;
        for (check, _) in admission.checks().filter(|(_, standing)| standing.refused) {
            let rule = &admission.engine().policy().rules()[check.rule];
            let client = admission.client().address;
            match rule.mode {
                Mode::Enforce => tracing::debug!(rule = rule.name, ?client, "refused"),
                _ => tracing::info!(rule = rule.name, ?client, "would refuse"),
            }
        }
        match decided {
            Ok(()) => admission.is_refused().then(|| self.refusal(target)),
            Err(why) => {
                Some(self.own(admission.error(target.path(), why.status(), &why.to_string())))
            }
        }
    }

    #[inline]
    fn pass_on<B>(&self, mut head: Parts, body: B) -> Request<B> {
        self.admission.prepare_request(&mut head.headers);
        Request::from_parts(head, body)
    }

    async fn settle<B, E>(
        mut self,
        served: impl Future<Output = Result<Response<B>, E>>,
        target: Uri,
    ) -> Result<Response<ResponseBody<B>>, E> {
        let (head, body) = match served.await {
            Ok(response) => response.into_parts(),
            Err(failure) => {
                // What the proxy answers for an origin that fails.
                self.admission.settle(StatusCode::BAD_GATEWAY, &HeaderMap::new()).await;
                return Err(failure);
            }
        };
        self.admission.settle(grpc::status(head.status, &head.headers), &head.headers).await;
        if self.admission.is_refused() {
            return Ok(self.refusal(&target));
        }
        Ok(self.pass_back(Response::from_parts(head, body)))
    }

    #[inline(always)]
    pub fn pass_back<B>(&mut self, mut response: Response<B>) -> Response<ResponseBody<B>> {
        self.admission.annotate(response.headers_mut());
        response.map(|body| ResponseBody::served(body, self.admission.take_permits()))
    }

    fn refusal<B>(&self, target: &Uri) -> Response<ResponseBody<B>> {
        self.own(self.admission.refusal(target.path(), HeaderMap::with_capacity(8)))
    }

    /// Counting everyone as one client would let any of them lock out the rest.
    fn no_peer<B>(&self, target: &Uri) -> Response<ResponseBody<B>> {
        static SAID: Once = Once::new();
        const WHY: &str = "The rate limiter was not given the client's address.";
        SAID.call_once(|| {
            tracing::error!(
                "{WHY} With axum, enable tollgate-limiter's `axum` feature and serve \
                 `into_make_service_with_connect_info::<SocketAddr>()`; with tonic, enable its \
                 `tonic` feature; otherwise put a `SocketAddr` in each request's extensions"
            );
        });
        self.own(self.admission.error(target.path(), StatusCode::INTERNAL_SERVER_ERROR, WHY))
    }

    fn own<B>(&self, mut response: Response<Bytes>) -> Response<ResponseBody<B>> {
        if let Some(protocol) = self.grpc {
            protocol.translate(&mut response);
        }
        response.map(ResponseBody::own)
    }
}
