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
mod adapters;
mod admission;
mod audit;
mod bans;
mod builder;
mod clock;
mod following;
mod housekeeping;
mod limiter;
#[cfg_attr(not(feature = "redis"), expect(dead_code, reason = "parts serve the shared store"))]
mod memory;
mod raising;
#[cfg_attr(not(feature = "redis"), path = "no_redis.rs")]
mod redis;
#[cfg_attr(
    not(feature = "redis"),
    expect(dead_code, unused_imports, reason = "parts serve the shared store")
)]
mod registry;
mod rehearsal;
mod runtime;
mod site_tiers;
mod state;
mod store_status;
mod timings;
mod usage;
mod watching;

pub use self::adapters::tower;
pub use ipnet::IpNet;
pub use tollgate_core::{
    BadRequest, Peer, Policy, PolicyError, Request, Verdict,
    algorithms::{Rate, Standing},
    config::{Environment, settings::Settings},
    identity::{Client, UserId},
    rules::Mode,
    time::{Millis, Period},
};

pub use self::{
    accounts::{AccountUpdate, MAIL_TIMEOUT, MailFailure, MailState},
    adapters::direct::{Checking, RuleError, RuleHandle, Subject},
    admission::{
        Admission, BodySource, Engine, Explained, Overrides,
        caller::Caller,
        key_set::KeySet,
        stats::{RuleOutcome, Stats},
    },
    audit::{Attribution, ChangeError},
    builder::{Builder, StartError, StoreDriver},
    clock::Clock,
    limiter::Limiter,
    memory::{ConcurrencyPermits, TableUsage},
    registry::{
        Account, Action, Attempt, Ban, Case, CaseStatus, Change, ClientId, Details, Event,
        Evidence, Notice, OwnLimit, network_name,
    },
    runtime::{duty::Duty, edits::Edits, policy_file::PolicyFile},
    state::{StateError, replace_file},
    store_status::StoreStatus,
    timings::Timings,
    usage::{TierUsage, Usage},
    watching::WatchStatus,
};
