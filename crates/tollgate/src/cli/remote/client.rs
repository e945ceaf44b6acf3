//! Calls to the admin API.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use http::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Url, blocking::RequestBuilder, redirect};
use serde::de::DeserializeOwned;

use crate::{
    admin::{LARGEST_PAGE, Problem, UNSHARED, wire::NextCursor},
    cli::output::note,
    config::{Upstream, UpstreamAddress},
    integrations::http_client::USER_AGENT,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest list, on a slow disk.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Those without a value are left out.
type Parameters<'a> = [(&'a str, Option<&'a str>)];

pub struct AdminClient {
    http: reqwest::blocking::Client,
    address: Upstream,
    base: Url,
    token: String,
    token_source: String,
}

impl AdminClient {
    pub fn new(address: Upstream, token: String, token_source: String) -> anyhow::Result<Self> {
        // The token goes to the address that was named, and nowhere else.
        let mut http = reqwest::blocking::Client::builder()
            .user_agent(USER_AGENT)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(TIMEOUT);
        if let UpstreamAddress::Unix(path) = &address.address {
            http = http.unix_socket(path.clone());
        }
        if !address.tls {
            // A slim container may have no certificates to load.
            http = http.tls_certs_only([]);
        }
        let scheme = if address.tls { "https" } else { "http" };
        let base = format!("{scheme}://{}", address.authority).parse()?;
        Ok(Self { http: http.build()?, address, base, token, token_source })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &[&str], query: &Parameters) -> anyhow::Result<T> {
        self.send(self.request(Method::GET, path, query))
    }

    /// The items of every page. `split` takes a page apart into its items and its `next_cursor`.
    pub fn get_all<P: DeserializeOwned, T>(
        &self,
        list: &str,
        query: &Parameters,
        mut split: impl FnMut(P) -> (Vec<T>, Option<NextCursor>),
    ) -> anyhow::Result<Vec<T>> {
        let (mut all, mut cursor, limit) = (Vec::new(), None::<String>, LARGEST_PAGE.to_string());
        loop {
            let paging = [("limit", Some(limit.as_str())), ("cursor", cursor.as_deref())];
            let (items, next) = split(self.get(&[list], &[query, &paging].concat())?);
            all.extend(items);
            cursor = next.map(|next| next.0);
            if cursor.is_none() {
                return Ok(all);
            }
        }
    }

    pub fn delete<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &Parameters,
    ) -> anyhow::Result<T> {
        self.send(self.request(Method::DELETE, path, query))
    }

    pub fn post<T: DeserializeOwned>(
        &self,
        path: &[&str],
        query: &Parameters,
        body: &serde_json::Value,
    ) -> anyhow::Result<T> {
        self.send(self.request(Method::POST, path, query).json(body))
    }

    fn request(&self, method: Method, path: &[&str], query: &Parameters) -> RequestBuilder {
        let mut url = self.base.clone();
        // `Url` itself would drop tabs and line breaks, and so name another user.
        let escape = |segment| format!("/{}", utf8_percent_encode(segment, NON_ALPHANUMERIC));
        url.set_path(&format!("/v1{}", path.iter().copied().map(escape).collect::<String>()));
        url.query_pairs_mut()
            .extend_pairs(query.iter().filter_map(|(name, value)| Some((name, (*value)?))));
        self.http.request(method, url).bearer_auth(&self.token)
    }

    /// The API's own refusals come back as a [`Problem`].
    fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let address = &self.address;
        let response = request.send().map_err(|error| {
            let was_not_sent = error.is_connect();
            let cause = anyhow!(error).root_cause().to_string();
            if was_not_sent {
                anyhow!("cannot reach {address}: {cause}\nis `tollgate serve` running there?")
            } else {
                anyhow!("no answer from {address}: {cause}\na change may have been made even so")
            }
        })?;
        let status = response.status();
        let stranger = || format!("{address} answered {status}, but not as Tollgate's admin API");
        if status == StatusCode::UNAUTHORIZED {
            bail!("{address} refused the admin token in {}", self.token_source);
        }
        if !status.is_success() {
            return Err(response.json::<Problem>().ok().with_context(stranger)?.into());
        }
        if response.headers().contains_key(UNSHARED) {
            note("the shared store is down: other instances get this change when it returns");
        }
        response.json().map_err(reqwest::Error::without_url).with_context(stranger)
    }
}

/// Who the audit trail names.
pub fn login_name() -> Option<String> {
    let variables = ["SUDO_USER", "USER", "LOGNAME"].into_iter();
    variables.filter_map(|name| std::env::var(name).ok()).find(|name| !name.is_empty())
}
