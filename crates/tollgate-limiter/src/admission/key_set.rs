//! The keys that verify tokens, and a cache of the tokens that they have verified.

use std::sync::Arc;

use arc_swap::ArcSwap;
use quick_cache::sync::Cache;
use tokio::sync::Notify;
use tollgate_core::{
    InvalidValue,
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
    pub fn replace(&self, jwks: &[u8]) -> Result<(), InvalidValue> {
        let keys = JwtKeys::from_jwks(jwks)?;
        if self.current.load().keys != keys {
            self.current.store(Verifier::new(keys));
        }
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

#[cfg(test)]
mod tests {
    use jsonwebtoken::{EncodingKey, Header, encode};
    use tollgate_core::Policy;

    use crate::Limiter;

    const SECRET: &str = "0123456789abcdef0123456789abcdef";

    #[test]
    fn verified_tokens_outlast_a_reload_unless_it_changes_how_they_are_verified() {
        let policy = |jwt: &str, rate| {
            let text =
                format!("auth.jwt = {{ {jwt} }}\nrule = [{{ name = 'a', limit = '{rate}' }}]");
            Policy::parse("policy", &text, &()).unwrap()
        };
        let claims = serde_json::json!({ "sub": "ann", "exp": 10 });
        let key = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
        let token = encode(&Header::default(), &claims, &key).unwrap();
        let same = format!("secret = '{SECRET}'");
        for (after, is_kept) in [
            (same.clone(), true),
            (format!("secret = 'another{SECRET}'"), false),
            (format!("{same}, issuer = 'us'"), false),
        ] {
            let limiter = Limiter::rehearsal(policy(&same, "1/s"), 0);
            let verifies = || {
                let engine = limiter.engine();
                let jwt = engine.policy().auth().jwt.as_ref().unwrap();
                engine.key_set().unwrap().user(jwt, token.as_bytes(), 0).is_some()
            };
            assert!(verifies());
            limiter.reload(policy(&after, "2/s")).unwrap();
            let cached = limiter.engine().key_set().unwrap().current.load().verified.len();
            assert_eq!((cached == 1, verifies()), (is_kept, is_kept), "{after}");
        }
    }
}
