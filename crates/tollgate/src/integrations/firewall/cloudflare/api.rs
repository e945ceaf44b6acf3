//! One call to the Lists API.

use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use http::Method;
use reqwest::{Client, Url, redirect};
use serde_json::Value;

use super::{
    pace::Pacer,
    refusal::{self, ApiError},
};
use crate::{config::Cloudflare, integrations::http_client};

const DEFAULT_URL: &str = "https://api.cloudflare.com/client/v4";
/// For the whole call. Even a write is answered at once, and carried out later.
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Api<'a> {
    client: Client,
    lists: Url,
    token: &'a str,
}

impl<'a> Api<'a> {
    pub fn new(settings: &'a Cloudflare) -> anyhow::Result<Self> {
        let token = settings.token.reveal().trim();
        ensure!(
            !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()),
            "`token` is empty, or has characters that no API token has"
        );
        let base = settings.api_url.as_ref().map_or(DEFAULT_URL, |url| url.get_ref());
        let mut lists = Url::parse(base).context("`api_url` is not a URL")?;
        (lists.path_segments_mut().map_err(|()| anyhow!("`api_url` is not an HTTP URL"))?)
            .pop_if_empty()
            .extend(["accounts", &settings.account_id, "rules", "lists"]);
        let client = http_client::builder_for(base).redirect(redirect::Policy::none());
        Ok(Self { client: client.timeout(TIMEOUT).build()?, lists, token })
    }

    /// A URL under the account's lists.
    pub fn url(&self, segments: [&str; 2]) -> Url {
        let mut url = self.lists.clone();
        url.path_segments_mut().expect("checked in `new`").extend(segments);
        url
    }

    pub async fn get(&self, url: Url, pace: &mut Pacer) -> anyhow::Result<Value> {
        pace.wait(0).await;
        self.send(self.client.get(url), pace).await
    }

    pub async fn write(
        &self,
        method: Method,
        url: Url,
        body: &Value,
        item_count: usize,
        pace: &mut Pacer,
    ) -> anyhow::Result<Value> {
        pace.wait(item_count).await;
        self.send(self.client.request(method, url).json(body), pace).await
    }

    pub fn quote(&self, text: &Value) -> String {
        refusal::quote(text.as_str().unwrap_or("no reason given"), self.token)
    }

    /// Returns the envelope of a success.
    async fn send(&self, call: reqwest::RequestBuilder, pace: &mut Pacer) -> anyhow::Result<Value> {
        let sent = call.bearer_auth(self.token).send().await;
        let response = sent.map_err(reqwest::Error::without_url)?;
        let status = response.status();
        if let Some(pause) = refusal::retry_after(response.headers()) {
            pace.pause(pause);
        }
        let body = http_client::read_body(response).await?;
        // An error from Cloudflare's own edge is HTML.
        let envelope: Value = serde_json::from_slice(&body).unwrap_or_default();
        if !status.is_success() || envelope["success"] == false {
            return Err(ApiError::new(status, &envelope, self.token).into());
        }
        ensure!(envelope["success"] == true, "the answer is not the API's; check `api_url`");
        Ok(envelope)
    }
}
