//! Telling a watch's webhook of each case that this instance opens.

use std::{collections::HashSet, time::Duration};

use aws_lc_rs::hmac;
use reqwest::{header::CONTENT_TYPE, redirect};
use serde_json::json;
use tokio::{
    sync::broadcast::error::RecvError,
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tollgate_core::{time::Millis, watch::Webhook};
use tollgate_limiter::{Case, Limiter};
use tracing::{error, info, warn};

use super::http_client;

const MOST_UNDER_WAY: usize = 64;
const TIMEOUT: Duration = Duration::from_secs(10);
/// With pauses that double from a second, a little over an hour.
const ATTEMPTS: u32 = 13;

pub fn start(limiter: Limiter) {
    let supervisor = limiter.supervisor();
    tokio::spawn(supervisor.keep_running("calling webhooks", move || post_cases(limiter.clone())));
}

async fn post_cases(limiter: Limiter) {
    let mut cases = limiter.opened_cases();
    // Read after subscribing, so that no case falls between the two. One may be in both.
    let unposted = limiter.unposted_cases().unwrap_or_else(|why| {
        error!("the cases that were waiting for a webhook are not posted: {why}");
        Vec::new()
    });
    let resumed: HashSet<_> = unposted.iter().map(|case| case.id.clone()).collect();
    let mut unposted = unposted.into_iter();
    let mut deliveries = JoinSet::new();
    loop {
        if deliveries.len() >= MOST_UNDER_WAY {
            deliveries.join_next().await;
        }
        if let Some(case) = unposted.next() {
            deliveries.spawn(deliver(limiter.clone(), case));
            continue;
        }
        match cases.recv().await {
            Ok(case) if resumed.contains(&case.id) => {}
            Ok(case) => drop(deliveries.spawn(deliver(limiter.clone(), case))),
            Err(RecvError::Lagged(cases)) => {
                error!(cases, "the webhook queue is full: these cases are posted at the next start")
            }
            Err(RecvError::Closed) => return,
        }
    }
}

async fn deliver(limiter: Limiter, case: Case) {
    let is_posted = post_with_retries(&limiter, &case).await;
    let end = move || {
        if let Err(why) = limiter.end_post(&case) {
            error!(case = case.id, "the next start will post the case again: {why}");
        }
        if is_posted {
            info!(case = case.id, "the webhook was called");
        }
    };
    // It fails only at exit, which leaves the post queued.
    let _ = spawn_blocking(end).await;
}

async fn post_with_retries(limiter: &Limiter, case: &Case) -> bool {
    let body = body(case);
    for attempt in 0..ATTEMPTS {
        if attempt > 0 {
            sleep(Duration::from_secs(1 << (attempt - 1))).await;
        }
        // Looked up each time, so that a reload can mend a wrong URL.
        let engine = limiter.engine();
        let watch = engine.policy().watches().named(&case.watch);
        let Some(webhook) = watch.and_then(|watch| watch.webhook.as_ref()) else { return false };
        match post(webhook, &body).await {
            Ok(()) => return true,
            Err(why) if attempt == 0 => {
                warn!(case = case.id, "the webhook failed, and is retried: {why:#}")
            }
            Err(why) if attempt + 1 == ATTEMPTS => {
                error!(case = case.id, "the webhook failed, and is not retried: {why:#}")
            }
            Err(_) => {}
        }
    }
    false
}

fn body(case: &Case) -> String {
    let time =
        |at: Millis| jiff::Timestamp::from_millisecond(at as i64).map(|at| at.to_string()).ok();
    let evidence = &case.evidence;
    json!({
        "event": "case.opened",
        "id": case.id,
        "account": case.account,
        "watch": case.watch,
        "status": case.status,
        "opened_at": time(case.opened_at),
        "evidence": {
            "summary": evidence.summary,
            "from": time(evidence.from),
            "to": time(evidence.to),
            "counts": evidence.counts,
            "samples": evidence.samples,
        },
    })
    .to_string()
}

async fn post(webhook: &Webhook, body: &str) -> anyhow::Result<()> {
    let url = webhook.url.reveal();
    // A redirection would turn the POST into a GET, whose 200 would pass for a delivery.
    let client = http_client::builder_for(url).redirect(redirect::Policy::none());
    let mut request =
        client.timeout(TIMEOUT).build()?.post(url).header(CONTENT_TYPE, "application/json");
    if let Some(secret) = &webhook.signing_key {
        let key = hmac::Key::new(hmac::HMAC_SHA256, secret.reveal().as_bytes());
        let signature = hex::encode(hmac::sign(&key, body.as_bytes()));
        request = request.header("X-Tollgate-Signature", format!("sha256={signature}"));
    }
    let sent = request.body(body.to_owned()).send().await;
    let status = sent.map_err(reqwest::Error::without_url)?.status();
    anyhow::ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
