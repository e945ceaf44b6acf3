//! One request: checked, decided, then refused or forwarded.

pub mod decision;
mod download;
mod fault;
mod framing;
mod upload;

use std::{convert::Infallible, rc::Rc};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version, header, request::Parts,
};
use hyper::body::{Body, Incoming};
use tollgate_core::{
    Peer, Request, Verdict, identity::Client, normalize::FORM_PREVIEW, response::ResponseContext,
    time::Millis,
};

use tollgate_limiter::Decision;

use self::download::Download;
pub use self::{
    fault::Fault,
    upload::{Progress, Upload},
};
use super::{
    inbound::InFlight,
    outbound::{
        headers, {self},
    },
    worker::Site,
};
use crate::telemetry::{Event, request_log};

/// The request goes on the heap at once: hyper moves this future, and it is kept small.
pub fn answer(
    in_flight: InFlight,
    request: http::Request<Incoming>,
) -> impl Future<Output = Result<Response<Download>, Infallible>> {
    let (head, body) = request.into_parts();
    let site = in_flight.connection.worker.site();
    let peer = in_flight.connection.peer;
    let mut exchange = Exchange::new(in_flight, site, head, body, peer);
    async move {
        let verdict = match exchange.decide().await {
            Ok(verdict) => verdict,
            Err(fault) => return Ok(exchange.fail(&fault, None, exchange.upload.is_end_stream())),
        };
        exchange.report(&verdict, exchange.in_flight.connection.peer);
        if !verdict.is_refused() {
            return Ok(Box::pin(exchange.forward(verdict)).await);
        }
        let is_read = exchange.upload.is_end_stream()
            || Box::pin(exchange.upload.discard(&exchange.head)).await;
        Ok(exchange.refuse(&verdict, is_read))
    }
}

struct Exchange {
    head: Parts,
    upload: Upload,
    in_flight: InFlight,
    site: Rc<Site>,
    client: Client,
    /// The `Origin` header, if the policy looks at it.
    origin: Option<HeaderValue>,
    decided_at: Millis,
    refusal_id: Option<HeaderValue>,
}

impl Exchange {
    #[inline(always)]
    fn new(
        in_flight: InFlight,
        site: Rc<Site>,
        head: Parts,
        body: Incoming,
        peer: Peer,
    ) -> Box<Self> {
        Box::new(Self {
            client: site.policy().clients().identify(peer, &head.headers),
            upload: Upload::new(body, &in_flight, site.settings()),
            origin: site
                .policy()
                .has_cors()
                .then(|| head.headers.get(header::ORIGIN).cloned())
                .flatten(),
            decided_at: site.engine().clock().now(),
            refusal_id: None,
            head,
            in_flight,
            site,
        })
    }

    async fn decide(&mut self) -> Result<Decision, Fault> {
        request_log::hidden_clients(&self.client);
        framing::check(&self.head)?;
        if !self.in_flight.take_place(self.site.settings()) {
            return Err(Fault::Busy);
        }
        let has_body = !self.upload.is_end_stream();
        if has_body && self.site.engine().ban(self.client.address, self.decided_at).is_none() {
            Box::pin(self.prepare_upload()).await?;
        }
        let request = Request {
            body: self.upload.held(),
            has_body,
            ..Request::new(&self.head, self.in_flight.connection.peer)
        };
        let sampler = &self.in_flight.connection.worker.sampler;
        let picked = sampler.pick();
        let decision = self.site.engine().decide(&request, self.client, self.decided_at).await?;
        if let Some(picked) = picked {
            sampler.note(picked, self.site.policy(), &decision);
        }
        Ok(decision)
    }

    async fn prepare_upload(&mut self) -> Result<(), Fault> {
        let request = Request::new(&self.head, self.in_flight.connection.peer);
        let body_use = self.site.policy().body_use(&request, &self.client)?;
        self.upload.set_guard(body_use.guard);
        // A small form is checked first, so that one that is turned away spends no quota.
        let is_small_form = self.upload.is_guarded() && self.upload.is_small(&self.head);
        if let Some(length) = body_use.needed.or(is_small_form.then_some(FORM_PREVIEW)) {
            self.hold(length).await?;
            self.catch_up();
        }
        Ok(())
    }

    /// After waiting for a body, which may have taken a while.
    fn catch_up(&mut self) {
        self.site = self.in_flight.connection.worker.site();
        self.decided_at = self.site.engine().clock().now();
    }

    #[inline]
    fn report(&mut self, verdict: &Verdict, peer: Peer) {
        if verdict.is_refused() {
            self.note_refusal(verdict, peer);
            self.site.generation.refusal_log.record(self.site.engine(), verdict, self.decided_at);
        } else if verdict.standings().iter().any(|standing| standing.refused) {
            self.note_refusal(verdict, peer);
            self.record(Event::ShadowRefused);
        }
    }

    fn note_refusal(&mut self, verdict: &Verdict, peer: Peer) {
        let (engine, worker) = (self.site.engine(), &self.in_flight.connection.worker);
        let id = worker.recorder.borrow_mut().record(
            &worker.traffic.refusals,
            engine.policy(),
            &Request::new(&self.head, peer),
            verdict,
            engine.clock().unix_time(self.decided_at),
        );
        request_log::refusals(engine, verdict, &self.head, &id, self.decided_at);
        self.refusal_id = Some(id);
    }

    fn refusal(&mut self, verdict: &Verdict) -> Response<Bytes> {
        let mut headers = self.spare_headers();
        if let Some(id) = self.refusal_id.take() {
            headers.insert(const { HeaderName::from_static("x-request-id") }, id);
        }
        self.site.policy().refusal(verdict, self.reply(), headers)
    }

    /// The request's map, emptied for the response.
    fn spare_headers(&mut self) -> HeaderMap {
        let mut headers = std::mem::take(&mut self.head.headers);
        headers.clear();
        headers
    }

    async fn hold(&mut self, length: usize) -> Result<(), Fault> {
        let client = self.site.policy().clients().key(self.client.address);
        self.upload.hold(length, client, self.site.settings().hold_timeout()).await
    }

    fn refuse(&mut self, verdict: &Verdict, is_read: bool) -> Response<Download> {
        self.record(Event::of(verdict));
        let response = self.refusal(verdict);
        self.own_response(response, is_read)
    }

    async fn forward(mut self: Box<Self>, mut verdict: Decision) -> Response<Download> {
        if self.upload.is_guarded()
            && let Err(fault) = Box::pin(self.hold(FORM_PREVIEW)).await
        {
            return self.fail(&fault, Some(&verdict), self.upload.is_end_stream());
        }
        if verdict.keeps_others_out(self.site.policy()) {
            self.in_flight.end_with_client();
        }
        let had_body = !self.upload.is_end_stream();
        let mut request = http::Request::new(std::mem::take(&mut self.upload));
        let client_end = headers::pass_on(
            &mut self.head,
            &mut request,
            &self.in_flight.connection,
            &self.client,
            &self.site,
        );
        self.site.engine().brief_origin(&verdict, request.headers_mut());
        let sending =
            outbound::send(&self.site, request, verdict.matched().is_safe, client_end.is_some());
        let may_be_withheld = verdict.awaits_response();
        if !may_be_withheld {
            self.record(Event::Allowed);
        }
        let answer = sending.await;
        if may_be_withheld {
            let no_headers = HeaderMap::new();
            let (status, headers) = match &answer {
                Ok((response, _)) => (response.status(), response.headers()),
                Err(fault) => (fault.status(), &no_headers),
            };
            Box::pin(self.site.engine().settle(&mut verdict, status, headers)).await;
            if verdict.is_refused() {
                self.note_refusal(&verdict, self.in_flight.connection.peer);
                return self.refuse(&verdict, !had_body);
            }
            self.record(Event::Allowed);
        }
        let (mut response, lease) = match answer {
            Ok(answered) => answered,
            Err(fault) => return self.fail(&fault, Some(&verdict), !had_body),
        };
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let Some(client_end) = client_end.filter(|_| headers::is_websocket(response.headers()))
            else {
                return self.fail(
                    &Fault::Origin(anyhow::anyhow!(
                        "it switched to a protocol that was not asked for"
                    )),
                    Some(&verdict),
                    !had_body,
                );
            };
            self.in_flight.connection.tunnel_client.set(self.client.address);
            self.in_flight.connection.tunnel_places.set(verdict.take_permits());
            self.in_flight
                .connection
                .upgrade
                .set(Some((client_end, hyper::upgrade::on(&mut response))));
        }
        headers::pass_back(&mut response);
        let elapsed = self.site.engine().clock().now().saturating_sub(self.decided_at);
        self.site.policy().annotate(&verdict, self.reply(), elapsed, response.headers_mut());
        if verdict.keeps_others_out(self.site.policy()) {
            // The origin's word may have moved it to a rule with places.
            self.in_flight.end_with_client();
        }
        self.in_flight.rule_places = verdict.take_permits();
        response.map(|body| Download::relay(body, lease, self.site, self.in_flight))
    }

    fn fail(&self, fault: &Fault, verdict: Option<&Verdict>, is_read: bool) -> Response<Download> {
        let response = self.failure(fault, verdict);
        self.own_response(response, is_read && !matches!(fault, Fault::Framing(..)))
    }

    fn failure(&self, fault: &Fault, verdict: Option<&Verdict>) -> Response<Bytes> {
        let (engine, message) = (self.site.engine(), fault.message());
        match fault {
            Fault::Origin(why) => {
                request_log::origin_failure(engine, self.head.uri.path(), &format!("{why:#}"))
            }
            Fault::OriginTimeout(what) => {
                request_log::origin_failure(engine, self.head.uri.path(), what)
            }
            Fault::Untrusted(caller) => request_log::untrusted_caller(*caller),
            // The parser quotes what it found, which may be a credential.
            Fault::Json(_) => request_log::invalid(
                engine,
                &self.client,
                self.head.uri.path(),
                "the call is malformed",
            ),
            _ => request_log::invalid(engine, &self.client, self.head.uri.path(), &message),
        }
        self.record(fault.event());
        self.site.policy().error(fault.status(), &message, verdict, self.reply())
    }

    /// An HTTP/1 connection can carry another request only if this one `is_read` to its end.
    fn own_response(&self, mut response: Response<Bytes>, is_read: bool) -> Response<Download> {
        if !is_read && self.head.version < Version::HTTP_2 {
            response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        }
        response.map(Download::whole)
    }

    fn reply(&self) -> ResponseContext<'_> {
        let unix_time = self.site.engine().clock().unix_time(self.decided_at);
        ResponseContext { path: self.head.uri.path(), origin: self.origin.as_ref(), unix_time }
    }

    fn record(&self, event: Event) {
        self.in_flight.connection.worker.record(event);
    }
}
