//! Keeping the keys behind `auth.jwt.jwks_url` fresh, away from requests.

use std::{io::Write, path::PathBuf, time::Duration};

use tokio::{sync::watch, time::sleep};
use tollgate_core::identity::digest;
use tollgate_limiter::{Engine, KeySet, Limiter, replace_file};
use tracing::{info, warn};

use super::http_client;

const REFRESH: Duration = Duration::from_secs(600);
/// Between fetches, whatever asks for them: anyone can send a token with an unknown key id.
const PAUSE: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
struct KeyFetcher {
    limiter: Limiter,
    state_dir: PathBuf,
    is_failing: bool,
}

/// Returns after the first attempt, so that the first requests already have keys.
pub async fn keep_fresh(limiter: Limiter, state_dir: PathBuf) {
    let (engine_changes, engine) = (limiter.engine_changes(), limiter.engine());
    let mut fetcher = KeyFetcher { limiter, state_dir, is_failing: false };
    fetcher.load_saved(&engine);
    fetcher.refresh(&engine).await;
    let supervisor = fetcher.limiter.supervisor();
    let start = move || fetcher.clone().run(engine_changes.clone());
    tokio::spawn(supervisor.keep_running("fetching the JWKS", start));
}

fn source(engine: &Engine) -> Option<(&str, &KeySet)> {
    engine.policy().auth().jwt.as_ref()?.jwks_url.as_deref().zip(engine.key_set())
}

impl KeyFetcher {
    async fn run(mut self, mut engine_changes: watch::Receiver<()>) {
        loop {
            let engine = self.limiter.engine();
            let is_due = async {
                let Some((_, keys)) = source(&engine) else { return std::future::pending().await };
                sleep(PAUSE).await;
                if !self.is_failing {
                    let _ = tokio::time::timeout(REFRESH, keys.unknown_key_seen()).await;
                }
            };
            tokio::select! { () = is_due => {}, _ = engine_changes.changed() => {} }
            self.refresh(&self.limiter.engine()).await;
        }
    }

    fn saved_copy(&self, url: &str) -> PathBuf {
        self.state_dir.join(format!("jwks-{}.json", hex::encode(&digest(url.as_bytes())[..8])))
    }

    /// Users stay users when Tollgate starts while the issuer is down.
    fn load_saved(&self, engine: &Engine) {
        if let Some((url, keys)) = source(engine)
            && let Ok(json) = std::fs::read(self.saved_copy(url))
            && let Err(why) = keys.replace(&json)
        {
            warn!("the saved copy of the JWKS is unusable: {why}");
        }
    }

    async fn refresh(&mut self, engine: &Engine) {
        let Some((url, keys)) = source(engine) else { return };
        let fetched = fetch(url)
            .await
            .and_then(|json| keys.replace(&json).map(|()| json).map_err(anyhow::Error::msg));
        match &fetched {
            Ok(json) => {
                if self.is_failing {
                    info!("the JWKS can be fetched again");
                }
                if let Err(why) = replace_file(&self.saved_copy(url), |file| file.write_all(json)) {
                    warn!("cannot save a copy of the JWKS: {why}");
                }
            }
            Err(why) if !self.is_failing => {
                warn!("cannot fetch the JWKS; known keys stay in use: {why:#}")
            }
            Err(_) => {}
        }
        self.is_failing = fetched.is_err();
    }
}

async fn fetch(url: &str) -> anyhow::Result<Vec<u8>> {
    let client = http_client::builder_for(url).timeout(TIMEOUT).build()?;
    let sent = client.get(url).send().await.and_then(reqwest::Response::error_for_status);
    http_client::read_body(sent.map_err(reqwest::Error::without_url)?).await
}
