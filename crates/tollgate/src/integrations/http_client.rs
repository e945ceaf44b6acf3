//! Calling the services that a policy names by URL.

use anyhow::ensure;
use reqwest::{ClientBuilder, Response, redirect};

/// Some firewalls turn away a request that has none.
pub const USER_AGENT: &str = concat!("tollgate/", env!("CARGO_PKG_VERSION"));

const MAX_BYTES: usize = 1024 * 1024;

pub fn builder_for(url: &str) -> ClientBuilder {
    let client = reqwest::Client::builder().user_agent(USER_AGENT);
    // Plain HTTP is only ever to this machine, and must not be led elsewhere.
    if url.starts_with("https:") {
        client.https_only(true)
    } else {
        client.no_proxy().redirect(redirect::Policy::none())
    }
}

pub async fn read_body(mut response: Response) -> anyhow::Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= MAX_BYTES, "the answer is larger than 1 MiB");
    }
    Ok(body)
}
