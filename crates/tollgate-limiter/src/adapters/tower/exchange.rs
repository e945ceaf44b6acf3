//! One request through the layer: decided, then refused or served.

use std::{
    pin::pin,
    sync::{Arc, Once},
};

use bytes::Bytes;
use futures_util::FutureExt;
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri, header, request::Parts};
use http_body::Body;
use tollgate_core::{
    BadRequest, Peer, Verdict,
    identity::{X_TOLLGATE_EXPECTS, X_TOLLGATE_SPENT, X_TOLLGATE_SUSPENDED, X_TOLLGATE_USER},
    normalize::{BodyUse, FORM_PREVIEW},
    response::ResponseContext,
    rules::Mode,
    time::Millis,
};
use tower_service::Service;

use super::{connection, grpc};
use crate::{
    Caller, Decision, Engine,
    tower::{BoxError, RequestBody, ResponseBody, ResponseFuture},
};

// Inlined, as are the steps below, to save copies of the request and the response.
#[inline(always)]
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
    let mut answerer = Answerer::new(engine, &head);
    let Some(peer) = connection::peer(&head) else {
        return ResponseFuture::answered(answerer.no_peer(&head));
    };
    let has_body = !body.is_end_stream();
    let (engine, request) = (&answerer.engine, described(&head, peer, &[], has_body));
    let client = engine.policy().clients().identify(peer, &head.headers);
    let body_use = if !has_body || engine.ban(client.address, answerer.decided_at).is_some() {
        Ok(BodyUse::default())
    } else {
        engine.policy().body_use(&request, &client)
    };
    let BodyUse { needed, guard } = match body_use {
        Ok(body_use) => body_use,
        Err(why) => return ResponseFuture::answered(answerer.uncountable(why, &head)),
    };
    let to_hold = needed.or(guard.as_ref().map(|_| FORM_PREVIEW));

    if to_hold.is_none() && engine.shared.is_none() {
        let (caller, now) = (caller.as_ref(), answerer.decided_at);
        let decided = pin!(engine.decide_as(&request, client, caller, now)).now_or_never();
        let decision = match decided.expect("memory decides at once") {
            Ok(decision) => decision,
            Err(why) => return ResponseFuture::answered(answerer.uncountable(why, &head)),
        };
        if !answerer.admits(&decision) {
            return ResponseFuture::answered(
                answerer.refusal(&decision, connection::target(&head)),
            );
        }
        let target = decision.awaits_response().then(|| connection::target(&head).clone());
        let served = inner.call(answerer.pass_on(head, body, &decision));
        if let Some(target) = target {
            return ResponseFuture::waiting(answerer.settle(served, decision, target));
        }
        return ResponseFuture::serving(served, answerer, decision);
    }

    // The one that was polled ready goes with the request.
    let spare = inner.clone();
    let mut inner = std::mem::replace(inner, spare);
    ResponseFuture::waiting(async move {
        if let Some(length) = to_hold {
            let patience = answerer.engine.policy().hold_timeout();
            match tokio::time::timeout(patience, body.hold(length, guard)).await {
                Ok(Ok(())) => answerer.decided_at = answerer.engine.clock().now(),
                Ok(Err(why)) => {
                    let why = why.downcast().map_or(BadRequest::BrokenBody, |why| *why);
                    return Ok(answerer.uncountable(why, &head));
                }
                Err(_) => return Ok(answerer.uncountable(BadRequest::SlowBody, &head)),
            }
        }
        let request = described(&head, peer, body.held(), has_body);
        let decided =
            answerer.engine.decide_as(&request, client, caller.as_ref(), answerer.decided_at);
        let decision = match decided.await {
            Ok(decision) => decision,
            Err(why) => return Ok(answerer.uncountable(why, &head)),
        };
        let target = connection::target(&head).clone();
        if !answerer.admits(&decision) {
            return Ok(answerer.refusal(&decision, &target));
        }
        let served = inner.call(answerer.pass_on(head, body, &decision));
        answerer.settle(served, decision, target).await
    })
}

fn described<'a>(
    head: &'a Parts,
    peer: Peer,
    body: &'a [u8],
    has_body: bool,
) -> tollgate_core::Request<'a> {
    tollgate_core::Request {
        uri: connection::target(head),
        body,
        has_body,
        ..tollgate_core::Request::new(head, peer)
    }
}

/// What it takes to answer a request, which may be long gone to the service.
pub(super) struct Answerer {
    engine: Arc<Engine>,
    /// The `Origin` header, if the policy looks at it.
    origin: Option<HeaderValue>,
    is_grpc: bool,
    decided_at: Millis,
}

impl Answerer {
    fn new(engine: Arc<Engine>, head: &Parts) -> Self {
        Self {
            origin: engine
                .policy()
                .has_cors()
                .then(|| head.headers.get(header::ORIGIN).cloned())
                .flatten(),
            is_grpc: grpc::is_call(&head.headers),
            decided_at: engine.clock().now(),
            engine,
        }
    }

    /// Logs each rule that refuses, or would if it were not in shadow.
    fn admits(&self, verdict: &Verdict) -> bool {
        for (check, _) in verdict.checks().filter(|(_, standing)| standing.refused) {
            let (rule, client) =
                (&self.engine.policy().rules()[check.rule], verdict.matched().client.address);
            match rule.mode {
                Mode::Enforce => tracing::debug!(rule = rule.name, ?client, "refused"),
                _ => tracing::info!(rule = rule.name, ?client, "would refuse"),
            }
        }
        !verdict.is_refused()
    }

    #[inline(always)]
    fn pass_on<B>(&self, mut head: Parts, body: B, decision: &Decision) -> Request<B> {
        if self.engine.policy().auth().vouch.is_some() {
            for name in
                [&X_TOLLGATE_USER, &X_TOLLGATE_SUSPENDED, &X_TOLLGATE_SPENT, &X_TOLLGATE_EXPECTS]
            {
                head.headers.remove(name);
            }
            self.engine.brief_origin(decision, &mut head.headers);
        }
        Request::from_parts(head, body)
    }

    async fn settle<B, E>(
        self,
        served: impl Future<Output = Result<Response<B>, E>>,
        mut decision: Decision,
        target: Uri,
    ) -> Result<Response<ResponseBody<B>>, E> {
        let (head, body) = served.await?.into_parts();
        let status = grpc::status(head.status, &head.headers);
        self.engine.settle(&mut decision, status, &head.headers).await;
        if decision.is_refused() {
            return Ok(self.refusal(&decision, &target));
        }
        Ok(self.pass_back(Response::from_parts(head, body), &mut decision))
    }

    #[inline(always)]
    pub fn pass_back<B>(
        &self,
        mut response: Response<B>,
        decision: &mut Decision,
    ) -> Response<ResponseBody<B>> {
        let policy = self.engine.policy();
        if policy.auth().vouch.is_some() {
            response.headers_mut().remove(&X_TOLLGATE_USER);
        }
        let elapsed = self.engine.clock().now().saturating_sub(self.decided_at);
        // Only a body names the path, so the target need not be kept for this.
        policy.annotate(decision, self.reply(""), elapsed, response.headers_mut());
        response.map(|body| ResponseBody::served(body, decision.take_permits()))
    }

    fn refusal<B>(&self, verdict: &Verdict, target: &Uri) -> Response<ResponseBody<B>> {
        self.own(self.engine.policy().refusal(
            verdict,
            self.reply(target.path()),
            HeaderMap::with_capacity(8),
        ))
    }

    fn uncountable<B>(&self, why: BadRequest, head: &Parts) -> Response<ResponseBody<B>> {
        self.error(why.status(), &why.to_string(), head)
    }

    fn error<B>(&self, status: StatusCode, why: &str, head: &Parts) -> Response<ResponseBody<B>> {
        let reply = self.reply(connection::target(head).path());
        self.own(self.engine.policy().error(status, why, None, reply))
    }

    /// Counting everyone as one client would let any of them lock out the rest.
    fn no_peer<B>(&self, head: &Parts) -> Response<ResponseBody<B>> {
        static SAID: Once = Once::new();
        const WHY: &str = "The rate limiter was not given the client's address.";
        SAID.call_once(|| {
            tracing::error!(
                "{WHY} With axum, enable tollgate-limiter's `axum` feature and serve \
                 `into_make_service_with_connect_info::<SocketAddr>()`; with tonic, enable its \
                 `tonic` feature; otherwise put a `SocketAddr` in each request's extensions"
            );
        });
        self.error(StatusCode::INTERNAL_SERVER_ERROR, WHY, head)
    }

    fn own<B>(&self, mut response: Response<Bytes>) -> Response<ResponseBody<B>> {
        if self.is_grpc {
            grpc::translate(&mut response);
        }
        response.map(ResponseBody::own)
    }

    fn reply<'a>(&'a self, path: &'a str) -> ResponseContext<'a> {
        let unix_time = self.engine.clock().unix_time(self.decided_at);
        ResponseContext { path, origin: self.origin.as_ref(), unix_time }
    }
}
