//! The keys that verify tokens, and a cache of the tokens that they have verified.

use std::sync::Arc;

use arc_swap::ArcSwap;
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use tollgate_core::{
    identity::{Digest, Jwt, JwtKeys, Token, TokenError, UserId, digest},
    time::Millis,
};

const CACHED_TOKENS: usize = 50_000;

/// The keys in force. With a `jwks_url`, whoever owns the limiter fetches them and calls `replace`.
pub struct KeySet {
    current: ArcSwap<Verifier>,
    wanted: Notify,
}

/// The cache goes with its keys, so that a withdrawn key stops working at once.
struct Verifier {
    keys: JwtKeys,
    verified: Cache<Digest, Token>,
}

impl Verifier {
    fn new(keys: JwtKeys) -> Arc<Self> {
        Arc::new(Self { keys, verified: Cache::new(CACHED_TOKENS) })
    }
}

impl KeySet {
    pub(crate) fn new(keys: JwtKeys) -> Self {
        Self { current: ArcSwap::new(Verifier::new(keys)), wanted: Notify::new() }
    }

    pub(crate) fn keys(&self) -> JwtKeys {
        self.current.load().keys.clone()
    }

    /// Takes a JSON Web Key Set. After an error, the old keys stay.
    pub fn replace(&self, jwks: &[u8]) -> Result<(), String> {
        self.current.store(Verifier::new(JwtKeys::from_jwks(jwks)?));
        Ok(())
    }

    /// Resolves once a token has named a key that is not in the set.
    pub async fn unknown_key_seen(&self) {
        self.wanted.notified().await;
    }

    pub(crate) fn user(&self, jwt: &Jwt, token: &[u8], unix_time: Millis) -> Option<UserId> {
        let verifier = self.current.load();
        let digest = digest(token);
        if let Some(known) = verifier.verified.get(&digest) {
            return known.user_at(unix_time);
        }
        match jwt.verify(&verifier.keys, token) {
            Ok(token) => {
                verifier.verified.insert(digest, token.clone());
                return token.user_at(unix_time);
            }
            Err(TokenError::UnknownKey) => self.wanted.notify_one(),
            Err(TokenError::Invalid) => {}
        }
        None
    }
}
