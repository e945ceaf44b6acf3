//! Wrong tokens, by peer. Only different ones count, so that a script with an old token locks out
//! nobody who shares its address.

use std::collections::HashMap;

use tollgate_core::{
    Peer,
    identity::Digest,
    rules::Key,
    time::{MINUTE, Millis},
};

const MOST_A_MINUTE: usize = 10;
const MOST_PEERS: usize = 1000;
const IPV6_PREFIX: u8 = 64;

#[derive(Default)]
pub struct Lockouts(HashMap<PeerGroup, WrongTokens>);

#[derive(PartialEq, Eq, Hash)]
enum PeerGroup {
    Network(Key),
    Unix,
    /// Those for whom the table has no room.
    Others,
}

struct WrongTokens {
    tokens: Vec<Digest>,
    until: Millis,
}

impl Lockouts {
    fn group(&self, peer: Peer) -> PeerGroup {
        let Peer::Ip(address) = peer else { return PeerGroup::Unix };
        let own = PeerGroup::Network(Key::address(address, IPV6_PREFIX));
        let has_room = self.0.len() < MOST_PEERS || address.is_loopback();
        if has_room || self.0.contains_key(&own) { own } else { PeerGroup::Others }
    }

    /// How long the peer is locked out for.
    pub fn wait(&mut self, peer: Peer, now: Millis) -> Option<Millis> {
        self.0.retain(|_, wrong| wrong.until > now);
        let wrong = self.0.get(&self.group(peer))?;
        (wrong.tokens.len() >= MOST_A_MINUTE).then(|| wrong.until - now)
    }

    pub fn note_wrong(&mut self, peer: Peer, token: Digest, now: Millis) {
        let fresh = WrongTokens { tokens: Vec::new(), until: now + MINUTE };
        let tokens = &mut self.0.entry(self.group(peer)).or_insert(fresh).tokens;
        if !tokens.contains(&token) {
            tokens.push(token);
            if tokens.len() == MOST_A_MINUTE {
                tracing::warn!(?peer, "too many wrong tokens on the admin listener");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use tollgate_core::identity::digest;

    use super::*;

    #[test]
    fn a_network_is_locked_out_for_the_rest_of_its_minute() {
        let (mut lockouts, peer) =
            (Lockouts::default(), |text: &str| Peer::Ip(text.parse().unwrap()));
        (0..10).for_each(|n| lockouts.note_wrong(peer("2001:db8::1"), digest(&[n]), 0));
        assert_eq!(lockouts.wait(peer("2001:db8::2"), 1), Some(MINUTE - 1));
        assert_eq!(lockouts.wait(peer("2001:db8:1::1"), 1), None);
        assert_eq!(lockouts.wait(peer("2001:db8::1"), MINUTE), None);
    }
}
