//! Who sent a request, and whether a ban or a suspension keeps them out.

use std::net::IpAddr;

use http::{HeaderMap, HeaderValue, header::AUTHORIZATION};
use tollgate_core::{
    Request, Verdict,
    identity::{Client, UserId, Vouch},
    rules::Mode,
    time::Millis,
};

use super::{caller::Caller, engine::Engine, vouching::Unconfirmed};

#[derive(Default)]
pub(super) struct Requester {
    pub user: Option<UserId>,
    /// `Authorization` holds a verified JWT.
    pub has_token: bool,
    pub unconfirmed: Option<Box<Unconfirmed>>,
    /// The time left of a ban that does not stop this request, which is a CORS preflight.
    pub ban: Option<Millis>,
    /// If the JWT is respelt, the request's headers with the token as it was issued.
    pub plain_headers: Option<Box<HeaderMap>>,
}

/// The request as rules and watches must see it, so that a respelt token is no new value to them.
#[inline(always)]
pub(super) fn with_headers<'a>(
    request: &Request<'a>,
    headers: Option<&'a HeaderMap>,
) -> Request<'a> {
    Request { headers: headers.unwrap_or(request.headers), ..*request }
}

#[cold]
fn with_token(headers: &HeaderMap, token: &[u8]) -> Option<Box<HeaderMap>> {
    let mut headers = Box::new(headers.clone());
    headers.insert(AUTHORIZATION, HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok()?);
    Some(headers)
}

/// Much smaller than its verdict, which the requests that pass need not make room for.
pub(super) enum Barred {
    Banned(Millis),
    Suspended(UserId),
}

impl Barred {
    #[inline]
    pub fn verdict(self, client: Client) -> Verdict {
        match self {
            Self::Banned(time_left) => Verdict::banned(client, time_left),
            Self::Suspended(user) => Verdict::suspended(client, user),
        }
    }
}

impl Engine {
    /// With `vouch`, the credentials that the origin has vouched for count too.
    #[inline(always)]
    pub(super) fn requester(
        &self,
        request: &Request<'_>,
        client: &Client,
        caller: Option<&Caller>,
        vouch: Option<&Vouch>,
        now: Millis,
    ) -> Result<Requester, Barred> {
        if let Some(time_left) = self.ban(client.address, now) {
            return match self.policy().preflight_passes_ban(request, client) {
                true => Ok(Requester { ban: Some(time_left), ..Requester::default() }),
                false => Err(Barred::Banned(time_left)),
            };
        }
        let mut requester = match caller {
            Some(caller) => Requester { user: Some(caller.user.clone()), ..Requester::default() },
            None => self.verify(request, client, now),
        };
        requester.unconfirmed =
            vouch.and_then(|vouch| self.recognise(vouch, request, &mut requester.user, now));
        match requester.user.take_if(|user| self.is_suspended(user)) {
            Some(user) => Err(Barred::Suspended(user)),
            None => Ok(requester),
        }
    }

    /// How much longer an address is banned for, at `now` on this engine's clock.
    #[inline]
    pub fn ban(&self, address: Option<IpAddr>, now: Millis) -> Option<Millis> {
        let (address, now) = (address?, self.clock.unix_time(now));
        let until = self.state.moderation.bans.banned_until(address, now)?;
        (self.policy().mode() == Mode::Enforce && !self.policy().clients().is_protected(address))
            .then_some(until - now)
    }

    /// What the request's own credentials prove.
    #[inline(always)]
    pub(super) fn verify(&self, request: &Request<'_>, client: &Client, now: Millis) -> Requester {
        let mut requester = Requester::default();
        requester.user =
            self.policy().auth().user(client, request.headers, |jwt, authorization| {
                let token = self.key_set()?.token(jwt, authorization, |issued| {
                    requester.plain_headers = with_token(request.headers, issued);
                })?;
                let user = token.user_at(self.clock.unix_time(now));
                requester.has_token = user.is_some();
                user
            });
        requester
    }

    pub(super) fn is_suspended(&self, user: &str) -> bool {
        self.policy().mode() == Mode::Enforce && self.state.moderation.accounts.is_suspended(user)
    }
}
