//! Starting a limiter.

use std::{fmt, io, path::PathBuf, sync::Arc};

use arc_swap::ArcSwap;
use tollgate_core::{Policy, config::StoreUrl};

use crate::{
    Clock, Duty, Engine, Limiter, PolicyFile, StateError,
    admission::{SharedState, vouch_cache::VouchCache},
    following, housekeeping,
    limiter::Shared,
    memory::MemoryStore,
    redis,
    registry::{Disk, Registry},
    runtime::duty,
    site_tiers,
    state::StateFolder,
    watching::{
        Watcher, {self},
    },
};

/// Why a policy was not put in force, at the start or by a reload.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The policy cannot be read, or has a mistake.
    #[error(transparent)]
    Policy(#[from] tollgate_core::PolicyError),
    /// The state folder cannot be used.
    #[error(transparent)]
    State(#[from] StateError),
    /// The system refused a thread.
    #[error("cannot start a thread: {0}")]
    Thread(io::Error),
    /// The policy names a shared store, and the `redis` feature is off.
    #[error("`store.url` names a Redis server: enable tollgate-limiter's `redis` feature")]
    NoRedis,
    /// The policy asks for work that nobody would do.
    #[error(
        "the policy has `{0}`, which only the tollgate program acts on: remove it, or do that \
         work in the application and call `Builder::taking_on(&[Duty::{0:?}])`"
    )]
    Unmet(Duty),
    /// A reload would change this setting.
    #[error("the change to `{0}` needs a restart")]
    NeedsRestart(&'static str),
}

/// The message, because this is what `unwrap` and a `main` that fails print.
impl fmt::Debug for StartError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Talks to the shared store, and ends when its limiter is dropped.
pub type StoreDriver = futures_util::future::BoxFuture<'static, ()>;

/// How a [`Limiter`] starts.
///
/// ```
/// use tollgate_limiter::Builder;
///
/// # let folder = tempfile::tempdir()?;
/// # let (path, state) = (folder.path().join("tollgate.toml"), folder.path().join("state"));
/// # std::fs::write(&path, "[[rule]]\nname = 'all'\nlimit = '60/min'")?;
/// let limiter = Builder::following(path)?.state_dir(state).build()?;
/// // Serve, and then:
/// limiter.save_for_exit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Builder {
    policy: Policy,
    clock: Option<Clock>,
    state_dir: Option<PathBuf>,
    duties: Vec<Duty>,
    /// With the text that the policy came from.
    followed: Option<(PolicyFile, String)>,
}

impl Builder {
    pub(crate) fn new(policy: Policy) -> Self {
        let state_dir = policy.store().state_dir.clone();
        Self { policy, clock: None, state_dir, duties: Vec::new(), followed: None }
    }

    /// Reads a policy file once, and logs its warnings. Paths in it start from its folder.
    pub fn from_file(file: impl Into<PolicyFile>) -> Result<Self, StartError> {
        Ok(Self { followed: None, ..Self::following(file)? })
    }

    /// Like [`from_file`](Self::from_file), and then [reloads](Limiter::reload) the file whenever
    /// its text changes. A reload that fails is logged, and the old policy stays in force.
    pub fn following(file: impl Into<PolicyFile>) -> Result<Self, StartError> {
        let file = file.into();
        let text = file.text()?;
        let policy = file.parse_and_warn(&text)?;
        Ok(Self { followed: Some((file, text)), ..Self::new(policy) })
    }

    /// Counts by this clock in place of the system's, such as [`Clock::virtual_at`] in a test.
    pub fn clock(self, clock: Clock) -> Self {
        Self { clock: Some(clock), ..self }
    }

    /// Keeps counters, bans and accounts in this folder across restarts, in place of
    /// `store.state_dir`. With neither, nothing is written. One limiter can use it at a time.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(folder.into()), ..self }
    }

    /// Says that the application does this work, so that a policy may ask for it.
    pub fn taking_on(mut self, duties: &[Duty]) -> Self {
        self.duties.extend(duties);
        self
    }

    /// Needs no runtime. A shared store gets a thread of its own, and is not waited for: see
    /// [`Limiter::started`].
    pub fn build(self) -> Result<Limiter, StartError> {
        let (limiter, driver) = self.build_with_driver()?;
        if let Some(driver) = driver {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.map_err(StartError::Thread)?;
            let thread = std::thread::Builder::new().name("tollgate-store".to_owned());
            thread.spawn(move || runtime.block_on(driver)).map_err(StartError::Thread)?;
        }
        Ok(limiter)
    }

    /// Leaves it to the caller to run a shared store's driver on a Tokio runtime. A program with
    /// one thread saves two thread switches a round trip that way.
    pub fn build_with_driver(self) -> Result<(Limiter, Option<StoreDriver>), StartError> {
        duty::check(&self.policy, &self.duties)?;
        let clock = self.clock.unwrap_or_else(Clock::system);
        let state = self.state_dir.map(StateFolder::open).transpose()?;
        let saved = state.as_ref().map(|state| state.load(&clock)).transpose()?;
        let memory = saved.flatten().unwrap_or_else(MemoryStore::new);
        let disk = state
            .as_ref()
            .map(StateFolder::open_events)
            .transpose()?
            .unwrap_or_else(Disk::in_memory);
        let registry = Registry::load(disk, clock.unix_now());
        let registry = Arc::new(registry.map_err(|why| StateError::Events(why.to_string()))?);
        let (deciding, syncing) = match &self.policy.store().url {
            StoreUrl::Memory => None,
            StoreUrl::Redis(url) => Some(redis::open(url, &self.policy, &clock, &registry)?),
        }
        .unzip();
        let ((link, driver), (sync, syncer)) = (deciding.unzip(), syncing.unzip());
        if self.policy.ban().after.is_some() && state.is_none() && link.is_none() {
            tracing::warn!("bans will end with this process: set `store.state_dir` to keep them");
        }
        let lasting = SharedState {
            registry: registry.clone(),
            vouches: VouchCache::new(),
            watcher: Watcher::default(),
            latest: Default::default(),
        };
        let engine = ArcSwap::from_pointee(Engine::new(
            site_tiers::applied(&self.policy, &registry),
            &clock,
            &memory,
            link.as_ref(),
            Arc::new(lasting),
            None,
        ));
        let limiter = Limiter(Arc::new(Shared {
            engine,
            clock,
            memory,
            link,
            sync,
            registry,
            state,
            duties: self.duties,
            store_settings: self.policy.store().clone(),
            written: Arc::new(self.policy).into(),
            engine_changes: Default::default(),
        }));
        if !limiter.clock().is_virtual() {
            housekeeping::start(&limiter).map_err(StartError::Thread)?;
        }
        watching::start(&limiter)?;
        syncer.map(|syncer| syncer.start(&limiter)).transpose().map_err(StartError::Thread)?;
        if let Some((file, text)) = self.followed {
            following::start(&limiter, file, text).map_err(StartError::Thread)?;
        }
        Ok((limiter, driver))
    }
}
