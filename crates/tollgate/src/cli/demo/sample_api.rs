//! An origin that answers every request with what was asked.

use std::net::{Ipv4Addr, TcpListener};

use axum::{Json, Router, body::Bytes};
use http::{Method, Uri};
use serde_json::json;

use crate::config::Upstream;

pub fn start() -> anyhow::Result<Upstream> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    listener.set_nonblocking(true)?;
    let url = format!("http://{}", listener.local_addr()?);
    let answer = async |method: Method, uri: Uri, _body: Bytes| {
        Json(
            json!({ "message": "Hello from the sample API", "method": method.as_str(), "path": uri.path() }),
        )
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    std::thread::spawn(move || {
        runtime.block_on(async {
            axum::serve(
                tokio::net::TcpListener::from_std(listener)?,
                Router::new().fallback(answer),
            )
            .await
        })
    });
    url.parse().map_err(anyhow::Error::msg)
}
