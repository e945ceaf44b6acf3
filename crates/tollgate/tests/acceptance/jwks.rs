//! Users whose issuer publishes its keys as a JSON Web Key Set.

use std::{
    sync::{Arc, Mutex},
    time::Instant,
};

use axum::response::Response;
use jsonwebtoken::{
    Algorithm::{ES256, EdDSA, HS256, RS256},
    EncodingKey,
    jwk::Jwk,
};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    client::call,
    eventually,
    issuer::{Issuer, SECRET, claims, hmac_token, members_policy},
    origin::Origin,
    site::Site,
};

/// Stands in for an identity provider.
struct Provider {
    server: Origin,
    answer: Arc<Mutex<(u16, String)>>,
}

impl Provider {
    fn publishing(keys: &[Jwk]) -> Self {
        let answer = Arc::new(Mutex::new((200, String::new())));
        let shared = answer.clone();
        let server = Origin::answering(move |_| {
            let (status, body) = shared.lock().unwrap().clone();
            Response::builder().status(status).body(body.into()).unwrap()
        });
        let provider = Self { server, answer };
        provider.publish(keys);
        provider
    }

    fn publish(&self, keys: &[Jwk]) {
        self.answer(200, &json!({ "keys": keys }).to_string());
    }

    fn answer(&self, status: u16, body: &str) {
        *self.answer.lock().unwrap() = (status, body.to_owned());
    }

    fn site(&self) -> Site {
        let url = format!("{}/keys?token=url-credential", self.server.url());
        Site::start(&members_policy(&format!("[auth.jwt]\njwks_url = '{url}'\naudience = []")))
    }
}

#[test]
fn published_rsa_ec_and_eddsa_keys_work_from_the_first_request() {
    let issuers =
        [(RS256, "rsa"), (ES256, "ec"), (EdDSA, "ed")].map(|(alg, id)| Issuer::new(alg, id));
    let provider = Provider::publishing(&issuers.each_ref().map(Issuer::jwk));
    let site = provider.site();
    for issuer in &issuers {
        assert!(site.believes(&issuer.token("ada")), "{:?}", issuer.header);
    }
    assert_eq!(provider.server.seen().len(), 1);
    assert!(!site.believes(&Issuer::new(ES256, "ec").token("ada")));
}

#[test]
fn a_rotated_key_is_taken_up_unasked_and_the_withdrawn_one_stops_working() {
    let (old, new) = (Issuer::new(ES256, "old"), Issuer::new(ES256, "new"));
    let since = Instant::now();
    let provider = Provider::publishing(&[old.jwk()]);
    let (site, old_token, new_token) = (provider.site(), old.token("ada"), new.token("ada"));
    assert!(site.believes(&old_token));
    provider.publish(&[new.jwk()]);
    eventually("the new key", || site.believes(&new_token).then_some(()));
    // Anyone can send an unknown key id, so fetches are at least five seconds apart.
    assert!(provider.server.seen().len() as u64 <= 1 + since.elapsed().as_secs() / 5);
    assert!(!site.believes(&old_token));
}

#[test]
fn a_rotated_key_is_taken_up_after_the_origin_has_changed_a_tier() {
    let (old, new) = (Issuer::new(ES256, "old"), Issuer::new(ES256, "new"));
    let provider = Provider::publishing(&[old.jwk()]);
    let site = provider.site();
    let token = std::fs::read_to_string(site.launch.path("tollgate-state/site-token")).unwrap();

    let change = json!({ "tiers": { "strangers": { "limit": 4000, "window": 3600 } } }).to_string();
    let put = call("PUT /v1/site/tiers").bearer(token.trim()).body("application/json", change);
    assert_eq!(put.send(site.admin).status, 200);
    provider.publish(&[new.jwk()]);
    eventually("the new key", || site.believes(&new.token("ada")).then_some(()));
}

#[test]
fn users_stay_users_through_a_restart_while_the_provider_is_down() {
    let issuer = Issuer::new(ES256, "one");
    let provider = Provider::publishing(&[issuer.jwk()]);
    let mut site = provider.site();
    provider.answer(503, "down");
    site.stop();
    site.start_again();
    assert!(site.believes(&issuer.token("ada")));
    assert_eq!(site.await_log("cannot fetch the JWKS")["level"], "WARN");
    assert!(!site.log().contains("url-credential"));
}

#[test]
fn a_broken_key_set_replaces_neither_the_keys_nor_their_saved_copy() {
    let issuer = Issuer::new(ES256, "one");
    for broken in ["<html>maintenance</html>", r#"{"keys":[]}"#] {
        let provider = Provider::publishing(&[issuer.jwk()]);
        let mut site = provider.site();
        provider.answer(200, broken);
        site.signal(Signal::HUP);
        site.await_log("known keys stay in use");
        assert!(site.believes(&issuer.token("ada")), "{broken}");
        site.stop();
        site.start_again();
        assert!(site.believes(&issuer.token("ada")), "{broken}");
    }
}

#[test]
fn a_first_start_without_the_provider_serves_strangers_until_it_is_back() {
    let (issuer, provider) = (Issuer::new(ES256, "one"), Provider::publishing(&[]));
    provider.answer(503, "down");
    let site = provider.site();
    assert!(!site.believes(&issuer.token("ada")));
    provider.publish(&[issuer.jwk()]);
    site.signal(Signal::HUP);
    site.await_log("can be fetched again");
    assert!(site.believes(&issuer.token("ada")));
}

#[test]
fn a_published_hmac_secret_makes_nobody_a_user() {
    let secret = EncodingKey::from_secret(SECRET.as_bytes()).unwrap();
    let issuer = Issuer::new(ES256, "one");
    let provider =
        Provider::publishing(&[Jwk::from_encoding_key(&secret, HS256).unwrap(), issuer.jwk()]);
    let site = provider.site();
    assert!(!site.believes(&hmac_token(HS256, SECRET, &claims("ada"))));
    assert!(site.believes(&issuer.token("ada")));
}
