//! The pure core of Tollgate: no I/O, runtime or clock.
//!
//! A request goes one way, each step a function of the one before:
//!
//! ```text
//! request → client and user → interpretations → checks → (a store) → verdict → response
//! ```

#![warn(missing_docs, missing_debug_implementations)]

pub mod algorithms;
mod cache_control;
pub mod config;
pub mod explain;
pub mod identity;
pub mod normalize;
mod owned_request;
pub mod redact;
pub mod request;
pub mod response;
mod routing;
pub mod rules;
mod schema;
pub mod text;
pub mod time;
pub mod watch;

pub use config::{Policy, PolicyError};
pub use owned_request::{OwnedRequest, SOME_CLIENT};
pub use request::{BadRequest, Peer, Request};
pub use rules::Verdict;
pub use text::{InvalidValue, printable};
