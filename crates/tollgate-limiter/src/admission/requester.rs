//! Who sent a request, and whether a ban or a suspension keeps them out.

use std::net::IpAddr;

use tollgate_core::{
    Request, Verdict,
    identity::{Client, UserId, Vouch},
    rules::Mode,
    time::Millis,
};

use super::{caller::Caller, engine::Engine, vouching::Unconfirmed};

pub(super) struct Requester {
    pub user: Option<UserId>,
    /// `Authorization` holds a verified JWT.
    pub has_token: bool,
    pub unconfirmed: Option<Box<Unconfirmed>>,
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
            return Err(Barred::Banned(time_left));
        }
        let (mut user, has_token) = match caller {
            Some(caller) => (Some(caller.user.clone()), false),
            None => self.verified_user(request, client, now),
        };
        let unconfirmed = vouch.and_then(|vouch| self.recognise(vouch, request, &mut user, now));
        match user.take_if(|user| self.is_suspended(user)) {
            Some(user) => Err(Barred::Suspended(user)),
            None => Ok(Requester { user, has_token, unconfirmed }),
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

    /// Also says whether a JWT named the user.
    #[inline(always)]
    pub(super) fn verified_user(
        &self,
        request: &Request<'_>,
        client: &Client,
        now: Millis,
    ) -> (Option<UserId>, bool) {
        let mut has_token = false;
        let user = self.policy().auth().user(client, request.headers, |jwt, token| {
            let user = self.key_set()?.user(jwt, token, self.clock.unix_time(now));
            has_token = user.is_some();
            user
        });
        (user, has_token)
    }

    pub(super) fn is_suspended(&self, user: &str) -> bool {
        self.policy().mode() == Mode::Enforce && self.state.moderation.accounts.is_suspended(user)
    }
}
