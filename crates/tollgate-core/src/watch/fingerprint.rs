//! Hashes that stand for ids, pages and logins.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

use crate::identity::Key;

/// Unkeyed, so that instances agree on it.
#[derive(Default)]
pub(super) struct Fingerprint {
    hasher: SipHasher13,
    has_pieces: bool,
}

impl Fingerprint {
    pub fn add(&mut self, piece: &[u8]) {
        self.hasher.write(piece);
        self.hasher.write(&[0xff]);
        self.has_pieces = true;
    }

    /// As the usual spelling of the header that carries the token.
    pub fn add_bearer(&mut self, token: &[u8]) {
        self.hasher.write(b"Bearer ");
        self.add(token);
    }

    pub fn is_empty(&self) -> bool {
        !self.has_pieces
    }

    /// `None` if nothing was added.
    pub fn finish(&self) -> Option<u64> {
        self.has_pieces.then(|| self.hasher.finish())
    }

    /// Numbers have one spelling. Letter case is kept: it tells cursors and short ids apart.
    pub fn add_value(&mut self, value: &[u8]) {
        let zeros = value.iter().take_while(|byte| **byte == b'0').count();
        self.add(if value.iter().all(u8::is_ascii_digit) { &value[zeros..] } else { value });
    }

    pub fn add_key(&mut self, key: &Key) {
        match key {
            Key::V4(address) => self.add(&address.to_be_bytes()),
            Key::V6(halves, _) => halves.iter().for_each(|half| self.add(&half.to_be_bytes())),
            Key::Text(text) => self.add(text),
        }
    }
}
