//! Sample traffic: ordinary users, password guessers and a scraper.
//!
//! Their addresses are from the documentation ranges. None is an address or a user that the guide
//! names, so its commands find their quotas whole.

use std::{
    net::SocketAddr,
    thread::{self, sleep},
    time::Duration,
};

use http::{Method, StatusCode};
use jsonwebtoken::EncodingKey;
use reqwest::blocking::Client;
use tollgate_core::identity::X_FORWARDED_FOR;

use super::{Example, token_for};
use crate::integrations::http_client::USER_AGENT;

pub const DESCRIPTION: &str = "Sample traffic is playing: ordinary users, a password guesser who gets banned,\n\
    and a scraper who gets a case. --no-traffic turns it off.\n";

const USERS: [&str; 8] = ["101", "102", "103", "104", "105", "106", "job-board", "mobile-app"];
const STRANGERS: u32 = 24;
const SCRAPER: &str = "talent-harvester";
/// Past both policies' watches, and under their limits.
const OPENING_CVS: u32 = 110;
/// Past both policies' login limits and the strikes that earn a ban.
const OPENING_GUESSES: u32 = 120;
const OPENING_PAUSE: Duration = Duration::from_millis(10);

struct Visitor {
    address: String,
    token: Option<String>,
}

impl Visitor {
    fn guesser(host: u32) -> Self {
        Self { address: format!("203.0.113.{host}"), token: None }
    }
}

pub struct Traffic {
    example: Example,
    http: Client,
    ordinary: Vec<Visitor>,
    scraper: Visitor,
}

impl Traffic {
    pub fn new(example: Example, key: &EncodingKey) -> anyhow::Result<Self> {
        let mut ordinary = Vec::new();
        for number in 0..USERS.len() + STRANGERS as usize {
            let token = USERS.get(number).map(|user| token_for(user, key)).transpose()?;
            ordinary.push(Visitor { address: format!("198.51.100.{}", 10 + number), token });
        }
        let scraper =
            Visitor { address: "203.0.113.80".into(), token: Some(token_for(SCRAPER, key)?) };
        // A slim container may have no certificates to load.
        let http = Client::builder().user_agent(USER_AGENT).no_proxy().tls_certs_only([]);
        let http = http.redirect(reqwest::redirect::Policy::none()).build()?;
        Ok(Self { example, http, ordinary, scraper })
    }

    /// Goes on until the process ends.
    pub fn play(self, proxy: SocketAddr) {
        let base = format!("http://{proxy}{}", self.example.base_path());
        thread::spawn(move || {
            let site = Site { http: &self.http, base };
            thread::scope(|scope| {
                scope.spawn(|| browse(&site, &self.ordinary));
                scope.spawn(|| guess_passwords(&site));
                scrape(&site, &self.scraper);
            });
        });
    }
}

struct Site<'a> {
    http: &'a Client,
    base: String,
}

impl Site<'_> {
    /// `None` when there is no answer, as while the demo stops.
    fn call(&self, visitor: &Visitor, method: Method, path: &str) -> Option<StatusCode> {
        let mut request = self.http.request(method, format!("{}{path}", self.base));
        if let Some(token) = &visitor.token {
            request = request.bearer_auth(token);
        }
        let response = request.header(&X_FORWARDED_FOR, &visitor.address).send().ok()?;
        let status = response.status();
        // Reading the body keeps the connection.
        response.bytes().ok().map(|_| status)
    }

    fn log_in(&self, visitor: &Visitor) -> Option<StatusCode> {
        self.call(visitor, Method::POST, "/auth/login")
    }
}

/// A few requests a second, in waves, and nobody near a limit.
fn browse(site: &Site, visitors: &[Visitor]) {
    for step in (0..200u32).cycle() {
        let visitor = &visitors[fastrand::usize(..visitors.len())];
        let (method, path) = match fastrand::u32(..40) {
            0 if visitor.token.is_some() => (Method::POST, "/candidatures".into()),
            0 => (Method::POST, "/auth/login".into()),
            1..14 => (Method::GET, "/offres/search".into()),
            14..22 => (Method::GET, "/offres".into()),
            _ => (Method::GET, format!("/offres/{}", fastrand::u32(100..500))),
        };
        site.call(visitor, method, &path);
        let lull = step.abs_diff(100);
        pause(50 + 2 * lull, 250 + 3 * lull);
    }
}

/// The first guesser is banned, and keeps trying. Later ones give up before they earn a ban.
fn guess_passwords(site: &Site) {
    let banned = Visitor::guesser(66);
    for _ in 0..OPENING_GUESSES {
        if site.log_in(&banned) == Some(StatusCode::FORBIDDEN) {
            break;
        }
        sleep(OPENING_PAUSE);
    }
    // An address comes round again only when its strikes have lapsed.
    for host in (100..250).cycle() {
        for _ in 0..8 {
            pause(1_000, 4_000);
            site.log_in(&banned);
        }
        let (guesser, mut patience) = (Visitor::guesser(host), fastrand::u32(5..25));
        for _ in 0..OPENING_GUESSES {
            patience -= u32::from(site.log_in(&guesser) != Some(StatusCode::OK));
            if patience == 0 {
                break;
            }
            pause(100, 400);
        }
    }
}

/// Walks the CVs by id, too slowly for any limit to stop it.
fn scrape(site: &Site, scraper: &Visitor) {
    for id in 1..=u32::MAX {
        site.call(scraper, Method::GET, &format!("/candidats/{id}/cv"));
        if id < OPENING_CVS { sleep(OPENING_PAUSE) } else { pause(7_000, 10_000) }
    }
}

fn pause(least_ms: u32, most_ms: u32) {
    sleep(Duration::from_millis(fastrand::u32(least_ms..most_ms).into()));
}
