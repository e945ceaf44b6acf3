//! One call to the decision listener: a request that someone else will serve or refuse.

mod check;
mod forwarded;
mod nginx;

use std::{convert::Infallible, num::NonZeroU32};

use bytes::Bytes;
use http::{Method, Response, StatusCode, Uri, request::Parts};
use hyper::body::{Body, Incoming};
use tollgate_core::{Peer, Policy, Request, Verdict};
use tollgate_limiter::{Caller, Decision};

use super::{Download, Exchange, Fault, framing};
use crate::{
    proxy::inbound::InFlight,
    telemetry::{Event, request_log},
};

#[derive(Clone, Copy, PartialEq)]
enum Route {
    ForwardAuth,
    AuthRequest,
    Check,
}

pub fn answer(
    in_flight: InFlight,
    request: http::Request<Incoming>,
) -> impl Future<Output = Result<Response<Download>, Infallible>> {
    let (mut head, body) = request.into_parts();
    let (site, caller) = (in_flight.connection.worker.site(), in_flight.connection.peer);
    let route = route(&head, caller, site.policy()).and_then(|route| match route {
        Route::Check => Ok((route, caller)),
        _ => Ok((route, forwarded::take_peer(&mut head, caller)?)),
    });
    let peer = route.as_ref().map_or(caller, |(_, peer)| *peer);
    let mut exchange = Exchange::new(in_flight, site, head, body, peer);
    async move {
        let response = match route {
            Ok((Route::Check, _)) => Box::pin(exchange.answer_check()).await,
            Ok((route, _)) => exchange.answer_proxy(route, peer).await,
            Err(fault) => Err(fault),
        };
        let response = response.unwrap_or_else(|fault| exchange.failure(&fault, None));
        Ok(exchange.own_response(response, exchange.upload.is_end_stream()))
    }
}

fn route(head: &Parts, caller: Peer, policy: &Policy) -> Result<Route, Fault> {
    if !policy.trusts_caller(caller) {
        return Err(Fault::Untrusted(caller));
    }
    match head.uri.path() {
        "/v1/forward-auth" => Ok(Route::ForwardAuth),
        "/v1/auth-request" => Ok(Route::AuthRequest),
        "/v1/check" => Ok(Route::Check),
        _ => Err(Fault::Call(
            StatusCode::NOT_FOUND,
            "The routes are /v1/forward-auth, /v1/auth-request and /v1/check.",
        )),
    }
}

fn mistake(why: &'static str) -> Fault {
    Fault::Call(StatusCode::BAD_REQUEST, why)
}

/// Puts the request line that was described in place of the call's own.
fn set_request_line(head: &mut Parts, method: &[u8], target: &[u8]) -> Result<(), Fault> {
    let bad = |why| Fault::Framing(StatusCode::BAD_REQUEST, why);
    let method = Method::from_bytes(method).map_err(|_| bad("The method is not valid."))?;
    // `Uri` would drop what follows a `#`, which the caller forwards and an origin may read.
    let uri = Uri::try_from(target)
        .ok()
        .filter(|uri| framing::is_target(&method, uri) && !target.contains(&b'#'))
        .ok_or_else(|| bad(framing::NOT_A_PATH))?;
    (head.method, head.uri) = (method, uri);
    Ok(())
}

impl Exchange {
    async fn answer_proxy(&mut self, route: Route, peer: Peer) -> Result<Response<Bytes>, Fault> {
        let (method, target) = forwarded::take_request_line(&mut self.head, self.site.policy())?;
        let decided = match set_request_line(&mut self.head, method.as_ref(), target.as_ref()) {
            Ok(()) => self.decide_described(peer, None, NonZeroU32::MIN).await,
            Err(fault) => Err(fault),
        };
        let mut response = match decided {
            Ok(decision) => self.response_to(&decision),
            Err(fault) => self.failure(&fault, None),
        };
        if route == Route::AuthRequest {
            nginx::fold(&mut response);
        }
        Ok(response)
    }

    async fn decide_described(
        &mut self,
        peer: Peer,
        caller: Option<&Caller>,
        cost: NonZeroU32,
    ) -> Result<Decision, Fault> {
        request_log::hidden_clients(&self.client);
        let (engine, request) = (self.site.engine(), self.described(peer)?);
        let sampler = &self.in_flight.connection.worker.sampler;
        let picked = sampler.pick();
        let decision =
            engine.decide_costing(&request, self.client, caller, cost, self.decided_at).await?;
        if let Some(picked) = picked {
            sampler.note(picked, engine.policy(), &decision);
        }
        self.report(&decision, peer);
        self.record(Event::of(&decision));
        Ok(decision)
    }

    fn described(&self, peer: Peer) -> Result<Request<'_>, Fault> {
        let request = Request::new(&self.head, peer);
        // A banned client is told of its ban, whatever it sends.
        match self.site.policy().check_head_suffices(&request, &self.client) {
            Err(why) if self.site.engine().ban(self.client.address, self.decided_at).is_none() => {
                Err(why.into())
            }
            _ => Ok(request),
        }
    }

    /// The refusal, or an empty 200 with the headers to add to the origin's response.
    fn response_to(&mut self, verdict: &Verdict) -> Response<Bytes> {
        if verdict.is_refused() {
            return self.refusal(verdict);
        }
        let mut headers = self.spare_headers();
        self.site.policy().annotate(verdict, self.reply(), 0, &mut headers);
        let mut response = Response::new(Bytes::new());
        *response.headers_mut() = headers;
        response
    }
}
