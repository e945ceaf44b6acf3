//! Keys as eight bytes, which a client cannot predict or aim.

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use tollgate_core::rules::Key;

use crate::support::random::random;

/// Saved with the counters, because their fingerprints mean nothing without it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Seed([u64; 4]);

/// IPv4 addresses take a part of the IPv6 multicast range, from which no client comes.
const IPV4_SPACE: u64 = 0xffff_ffff << 32;

impl Seed {
    pub fn random() -> Self {
        Self(std::array::from_fn(|_| random()))
    }

    /// Never 0. Addresses are permuted, so no two collide; other keys do once in 2⁶⁴ pairs.
    #[inline(always)]
    pub fn fingerprint(&self, key: &Key) -> u64 {
        let hash = |bytes: &[u8]| SipHasher13::new_with_keys(self.0[2], self.0[3]).hash(bytes);
        let fingerprint = match key {
            Key::V4(address) => self.permute(IPV4_SPACE | u64::from(*address)),
            Key::V6([network, _], ..=64) => self.permute(*network),
            Key::V6(network, _) => hash(network.map(u64::to_be_bytes).as_flattened()),
            Key::Text(text) => hash(text),
        };
        fingerprint.max(1)
    }

    /// Two rounds of multiply and shift, each keyed and each reversible.
    #[inline]
    fn permute(&self, mut word: u64) -> u64 {
        for (key, odd) in [(self.0[0], 0xbf58_476d_1ce4_e5b9), (self.0[1], 0x94d0_49bb_1331_11eb)] {
            word = (word ^ key).wrapping_mul(odd);
            word ^= word >> 32;
        }
        word
    }
}
