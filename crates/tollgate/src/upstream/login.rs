//! NTLM and Negotiate log in a connection, not a request. Whatever is sent on it afterwards is
//! that user's, so it must never return to the shared pool.

use std::{
    cell::RefCell,
    collections::VecDeque,
    net::IpAddr,
    rc::{Rc, Weak},
};

use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use tollgate_core::{
    Peer,
    identity::{Client, Hop, X_FORWARDED_FOR},
};

use super::pool::{MAX_IDLE, UpstreamSender};
use crate::net::Connection;

/// `Nego` covers `Negotiate` and `Nego2`.
const SCHEMES: [&[u8]; 3] = [b"NTLM", b"Nego", b"Kerberos"];

fn is_login(line: &HeaderValue) -> bool {
    let line = line.as_bytes().trim_ascii_start();
    SCHEMES.iter().any(|scheme| {
        line.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    })
}

/// The one client that a private connection serves.
pub struct Owner {
    connection: Weak<Connection>,
    address: Option<IpAddr>,
    /// A proxy sends many people's requests on one connection, and they may share an address.
    is_proxied: bool,
    /// The request at hand is a step of a login.
    pub(super) is_logging_in: bool,
}

impl Owner {
    /// `None` for a request that has nothing to do with a login. `headers` are the client's own.
    #[inline]
    pub fn of(
        headers: &HeaderMap,
        connection: &Rc<Connection>,
        client: &Client,
    ) -> Option<Box<Self>> {
        let is_logging_in = headers.get_all(header::AUTHORIZATION).iter().any(is_login);
        if !is_logging_in && !connection.has_login.get() {
            return None;
        }
        connection.has_login.set(true);
        let is_proxied = client.peer != Hop::Stranger
            || connection.peer == Peer::Unix
            || [&X_FORWARDED_FOR, &header::FORWARDED, &header::VIA]
                .into_iter()
                .any(|name| headers.contains_key(name));
        (is_logging_in || !is_proxied).then(|| {
            let (connection, address) = (Rc::downgrade(connection), client.address);
            Box::new(Self { connection, address, is_proxied, is_logging_in })
        })
    }

    fn is(&self, other: &Self) -> bool {
        self.connection.ptr_eq(&other.connection)
            && (self.address, self.is_proxied) == (other.address, other.is_proxied)
    }

    /// Behind a proxy, a connection is kept only from a challenge to its answer, while it is
    /// nobody's yet.
    pub(super) fn may_keep_after<B>(&self, response: &Response<B>) -> bool {
        let is_challenge = |line: &HeaderValue| {
            let first = line.as_bytes().split(|byte| *byte == b',').next().unwrap_or_default();
            is_login(line) && first.trim_ascii().contains(&b' ')
        };
        !self.is_proxied
            || response.status() == StatusCode::UNAUTHORIZED
                && response.headers().get_all(header::WWW_AUTHENTICATE).iter().any(is_challenge)
    }
}

/// At most one for each owner, oldest first.
#[derive(Default)]
pub struct PrivateConnections(RefCell<VecDeque<(Box<Owner>, UpstreamSender)>>);

impl PrivateConnections {
    pub fn take(&self, owner: &Owner, use_http2: bool) -> Option<UpstreamSender> {
        let mut kept = self.0.borrow_mut();
        let index = kept.iter().position(|(known, _)| known.is(owner))?;
        match (&kept[index].1, use_http2) {
            (UpstreamSender::Http1(_), true) | (UpstreamSender::Http2(_), false) => None,
            // The client's other streams may use it meanwhile.
            (UpstreamSender::Http2(sender), true) if !owner.is_proxied => {
                Some(UpstreamSender::Http2(sender.clone()))
            }
            _ => kept.remove(index).map(|(_, sender)| sender),
        }
    }

    pub fn keep(&self, owner: Box<Owner>, sender: UpstreamSender) {
        // Another stream may have logged in meanwhile, and the newer login stands.
        if owner.is_logging_in {
            self.forget(&owner);
        }
        let mut kept = self.0.borrow_mut();
        if !kept.iter().any(|(known, _)| known.is(&owner)) {
            if kept.len() == MAX_IDLE {
                kept.pop_front();
            }
            kept.push_back((owner, sender));
        }
    }

    pub fn take_all(&self) -> Self {
        Self(self.0.take().into())
    }

    pub fn forget(&self, owner: &Owner) {
        self.0.borrow_mut().retain(|(known, _)| !known.is(owner));
    }

    pub fn close_abandoned(&self) {
        self.0
            .borrow_mut()
            .retain(|(owner, sender)| owner.connection.strong_count() > 0 && !sender.is_closed());
    }
}
