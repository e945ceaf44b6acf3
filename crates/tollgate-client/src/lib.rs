//! Good manners for callers of a rate-limited API, as [`reqwest`] middleware. It works with any
//! server that sends `Retry-After`, `RateLimit` or `X-RateLimit-*`.
//!
//! ```no_run
//! use std::time::Duration;
//! use tollgate_client::{GaveUp, Pacer};
//!
//! # async fn run() -> Result<(), Box<dyn std::error::Error>> {
//! let pacer = Pacer::new().rate(5, Duration::from_secs(1)).parallelism(5);
//! let client = pacer.wrap(reqwest::Client::new());
//!
//! match client.get("https://api.example/offers").send().await {
//!     Ok(response) => println!("{}", response.text().await?),
//!     Err(error) => match GaveUp::within(&error) {
//!         Some(gave_up) => println!("try again in {:?}", gave_up.retry_after),
//!         None => return Err(error.into()),
//!     },
//! }
//! # Ok(())
//! # }
//! ```
//!
//! What it knows is kept for each host and port, and shared by all clones of the client.

#![warn(missing_docs, missing_debug_implementations)]

mod budget;
mod error;
mod headers;
mod host;
mod pacer;
mod route;

pub use reqwest_middleware::{ClientWithMiddleware, Error};

pub use self::{
    error::{GaveUp, Reason},
    headers::retry_after,
    pacer::Pacer,
};
