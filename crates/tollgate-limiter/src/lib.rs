//! Tollgate's rate limiter as a library: a policy, a clock and a store of counters.
//!
//! | To | Use |
//! |---|---|
//! | Start from a policy file | [`Limiter::from_file`], or [`Builder::following`] to reload it when it changes |
//! | Limit an axum, hyper or tonic service | [`Limiter::layer`], and the [`tower`] module |
//! | Limit work that is not HTTP | [`Limiter::rule`], or [`RuleHandle::from_rates`] with no policy |
//! | Keep counts and bans across restarts | [`Builder::state_dir`] and [`Limiter::save_for_exit`] |
//!
//! The features `redis`, `axum` and `tonic` are off by default. Problems that arise in the
//! background are reported through [`tracing`].
//!
//! ```
//! use std::net::IpAddr;
//! use tollgate_limiter::{Limiter, Policy};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let policy = Policy::parse("inline", "[[rule]]\nname = 'login'\nlimit = '1/min'", &())?;
//! let login = Limiter::builder(policy).build()?.rule("login")?;
//!
//! let client: IpAddr = "203.0.113.7".parse()?;
//! assert!(!login.check(client).await.refused);
//! assert_eq!(login.check(client).await.retry_after(), Some(60));
//! # Ok(())
//! # }
//! ```

mod accounts;
mod audit;
mod bans;
mod builder;
mod caller;
mod clock;
mod duty;
mod edits;
mod engine;
mod following;
mod housekeeping;
mod keyed;
mod keys;
mod limiter;
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "parts serve the shared store"))]
mod memory;
mod policy_file;
mod raising;
#[cfg_attr(not(feature = "redis"), path = "no_redis.rs")]
mod redis;
#[cfg_attr(
    not(feature = "redis"),
    expect(dead_code, unused_imports, reason = "parts serve the shared store")
)]
mod registry;
mod rehearsal;
mod site_tiers;
mod state;
mod stats;
mod store_status;
mod timings;
pub mod tower;
mod usage;
mod vouches;
mod watching;

pub use ipnet::IpNet;
pub use tollgate_core::{
    BadRequest, Peer, Policy, PolicyError, Request, Verdict,
    counting::{Rate, Standing},
    identity::{Client, UserId},
    policy::{Environment, settings::Settings},
    rule::Mode,
    time::{Millis, Period},
};

pub use self::{
    accounts::{AccountUpdate, MAIL_TIMEOUT, MailFailure, MailState},
    audit::{Attribution, ChangeError},
    builder::{Builder, StartError, StoreDriver},
    caller::Caller,
    clock::Clock,
    duty::Duty,
    edits::Edits,
    engine::{Decision, Engine, Explained},
    keyed::{Checking, RuleError, RuleHandle, Subject},
    keys::KeySet,
    limiter::Limiter,
    memory::{Places, TableUsage},
    policy_file::PolicyFile,
    registry::{
        Account, Action, Attempt, Ban, Case, CaseStatus, Change, ClientId, Details, Event,
        Evidence, Notice, OwnLimit, network_name,
    },
    state::{StateError, replace_file},
    stats::{Outcome, Stats},
    store_status::StoreStatus,
    timings::Timings,
    usage::{TierUsage, Usage},
    watching::WatchStatus,
};
