//! The programs and names in `docs/library.md` as it was released. Programs that followed that page
//! must keep working, so a change that breaks one of these tests is wrong: never edit them to fit.
//!
//! They name no type or field that the page does not show. They call `Limiter::engine` and the
//! methods of `PolicyFile`, because the page's own names cannot be reached without those.

mod direct_checks;
mod duties;
mod layer;
mod reloading_and_state;

use std::{
    error::Error,
    fs,
    net::SocketAddr,
    path::PathBuf,
    time::{Duration, Instant},
};

use axum::{Router, body::Body, http::Request, response::Response, routing::get};
use tempfile::TempDir;
use tollgate_limiter::Limiter;
use tower::ServiceExt;

type TestResult<T = ()> = Result<T, Box<dyn Error>>;

/// Only a broken test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);
const ONE_AN_HOUR: &str = "[[rule]]\nname = 'emails'\nlimit = '1/h'\n";

/// A policy file in a folder of its own.
struct Folder(TempDir);

impl Folder {
    fn with(policy: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write(policy);
        folder
    }

    fn policy(&self) -> PathBuf {
        self.0.path().join("tollgate.toml")
    }

    fn write(&self, policy: &str) {
        fs::write(self.policy(), policy).unwrap();
    }
}

fn limiter(policy: &str) -> TestResult<Limiter> {
    Ok(Limiter::from_file(Folder::with(policy).policy())?)
}

fn hello() -> Router {
    Router::new().route("/", get(async || "hello"))
}

/// A request for `/` with a peer's address.
fn request() -> Request<Body> {
    let peer = SocketAddr::from(([203, 0, 113, 7], 4000));
    Request::get("/").extension(peer).body(Body::empty()).unwrap()
}

async fn send(app: &Router, request: Request<Body>) -> Response {
    app.clone().oneshot(request).await.unwrap()
}

async fn statuses<const N: usize>(app: &Router, request: impl Fn() -> Request<Body>) -> [u16; N] {
    let mut statuses = [0; N];
    for status in &mut statuses {
        *status = send(app, request()).await.status().as_u16();
    }
    statuses
}

#[track_caller]
fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_so() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
