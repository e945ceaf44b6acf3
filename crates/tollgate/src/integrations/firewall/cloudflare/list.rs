//! Reading and changing the list, one asynchronous operation at a time.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, bail, ensure};
use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tollgate_limiter::{IpNet, network_name};

use super::{api::Api, pace::Pacer, refusal::ApiError};
use crate::config::Cloudflare;

/// How Tollgate knows its entries. Changing it would orphan those already listed.
pub const COMMENT: &str = "Managed by Tollgate";

/// The most that Cloudflare allows.
const PER_PAGE: &str = "500";
const MOST_PAGES: usize = 2000;
const FIRST_POLL: Duration = Duration::from_millis(100);
const SLOWEST_POLL: Duration = Duration::from_secs(5);
/// An operation that takes longer is reported, and still waited for.
const OPERATION_PATIENCE: Duration = Duration::from_secs(60);

pub struct Item {
    pub id: String,
    pub network: Option<IpNet>,
    pub is_own: bool,
}

impl Item {
    fn read(item: &Value) -> Option<Self> {
        let network =
            |text: &str| text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        Some(Self {
            id: item["id"].as_str()?.to_owned(),
            network: item["ip"].as_str().and_then(network).map(|network| network.trunc()),
            is_own: item["comment"] == COMMENT,
        })
    }
}

/// What must outlast a failed round and a reload.
#[derive(Default)]
pub struct ApiState {
    pace: Pacer,
    unfinished_operation: Option<String>,
}

pub struct List<'a> {
    api: Api<'a>,
    id: &'a str,
    api_state: &'a mut ApiState,
}

impl<'a> List<'a> {
    pub fn open(settings: &'a Cloudflare, api_state: &'a mut ApiState) -> anyhow::Result<Self> {
        Ok(Self { api: Api::new(settings)?, id: &settings.list_id, api_state })
    }

    pub async fn items(&mut self) -> anyhow::Result<Vec<Item>> {
        self.finish_operation().await?;
        let (mut items, mut cursor) = (Vec::new(), None::<String>);
        for _ in 0..MOST_PAGES {
            let mut url = self.api.url([self.id, "items"]);
            url.query_pairs_mut()
                .append_pair("per_page", PER_PAGE)
                .extend_pairs(cursor.iter().map(|cursor| ("cursor", cursor)));
            let page = self.api.get(url, &mut self.api_state.pace).await?;
            for item in page["result"].as_array().context("a page has no items")? {
                items.push(Item::read(item).context("an item has no id")?);
            }
            let after = page["result_info"]["cursors"]["after"].as_str();
            let Some(after) = after.filter(|after| !after.is_empty()) else { return Ok(items) };
            ensure!(cursor.as_deref() != Some(after), "a page leads back to itself");
            cursor = Some(after.to_owned());
        }
        bail!("the list has more than {MOST_PAGES} pages")
    }

    pub async fn add(&mut self, networks: &[IpNet]) -> anyhow::Result<()> {
        let item = |network: &IpNet| json!({ "ip": network_name(*network), "comment": COMMENT });
        self.write(Method::POST, networks.iter().map(item).collect(), networks.len()).await
    }

    pub async fn remove(&mut self, ids: &[&str]) -> anyhow::Result<()> {
        let items: Value = ids.iter().map(|id| json!({ "id": id })).collect();
        self.write(Method::DELETE, json!({ "items": items }), ids.len()).await
    }

    async fn write(&mut self, method: Method, body: Value, count: usize) -> anyhow::Result<()> {
        let url = self.api.url([self.id, "items"]);
        let answer = self.api.write(method, url, &body, count, &mut self.api_state.pace).await?;
        let id = answer["result"]["operation_id"].as_str().context("a change got no operation")?;
        self.api_state.unfinished_operation = Some(id.to_owned());
        self.finish_operation().await
    }

    async fn finish_operation(&mut self) -> anyhow::Result<()> {
        let Some(id) = &self.api_state.unfinished_operation else { return Ok(()) };
        let url = self.api.url(["bulk_operations", id]);
        let (start, mut pause) = (Instant::now(), FIRST_POLL);
        let result = loop {
            ensure!(start.elapsed() < OPERATION_PATIENCE, "a change is taking over a minute");
            sleep(pause).await;
            pause = (2 * pause).min(SLOWEST_POLL);
            let operation = match self.api.get(url.clone(), &mut self.api_state.pace).await {
                Ok(mut answer) => answer["result"].take(),
                Err(why) if is_unknown(&why) => {
                    break json!({ "error": "the API has forgotten it" });
                }
                Err(why) => return Err(why),
            };
            match operation["status"].as_str() {
                Some("pending" | "running") => {}
                _ => break operation,
            }
        };
        self.api_state.unfinished_operation = None;
        ensure!(
            result["status"] == "completed",
            "a change failed: {}",
            self.api.quote(&result["error"])
        );
        Ok(())
    }
}

fn is_unknown(why: &anyhow::Error) -> bool {
    let status = why.downcast_ref::<ApiError>().map(|refusal| refusal.status);
    matches!(status, Some(StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND))
}
