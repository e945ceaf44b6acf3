//! What outlives a reload: the clock, the counters and the state folder.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tollgate_core::{BadRequest, Policy, Request, config::settings, time::Millis};

use crate::{
    Admission, Builder, Clock, Duty, Engine, Overrides, PolicyFile, StartError, StateError,
    StoreStatus,
    memory::MemoryStore,
    redis::{
        Link, {self},
    },
    registry::Registry,
    runtime::duty,
    site_tiers,
    state::StateFolder,
};

/// A policy in force, with its counters, bans and accounts. Cheap to clone; clones share them all.
///
/// With a [state folder](Builder::state_dir) on the system clock, bans are saved at once, counters
/// every few seconds, and everything when the last clone is dropped. A process that ends without
/// dropping it should call [`save_for_exit`](Self::save_for_exit).
#[derive(Clone)]
pub struct Limiter(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub engine: ArcSwap<Engine>,
    pub clock: Clock,
    pub memory: MemoryStore,
    pub link: Option<Link>,
    pub sync: Option<redis::Sync>,
    pub registry: Arc<Registry>,
    pub state: Option<StateFolder>,
    pub duties: Vec<Duty>,
    /// The policy before the origin's changes to its tiers. Held while an engine is replaced.
    pub written: Mutex<Arc<Policy>>,
    /// As they were at the start, which is when the store and the state folder are opened.
    pub store_settings: settings::Store,
    pub engine_changes: watch::Sender<()>,
}

impl Drop for Limiter {
    fn drop(&mut self) {
        if self.0.state.is_some()
            && Arc::strong_count(&self.0) == 1
            && !self.0.clock.is_virtual()
            && let Err(why) = self.save_for_exit()
        {
            tracing::error!("{why}");
        }
    }
}

impl Limiter {
    /// Starts from a policy file, given by its path or as a [`PolicyFile`]. State outlives the
    /// process only if the policy sets `store.state_dir` or a shared store.
    pub fn from_file(file: impl Into<PolicyFile>) -> Result<Self, StartError> {
        Builder::from_file(file)?.build()
    }

    /// For a policy that is already read. See also [`Builder::from_file`].
    pub fn builder(policy: Policy) -> Builder {
        Builder::new(policy)
    }

    /// The policy in force, bound to its counters. Get it again once it [`is_replaced`](Engine::is_replaced).
    pub fn engine(&self) -> Arc<Engine> {
        self.0.engine.load_full()
    }

    /// The clock that it counts by.
    pub fn clock(&self) -> &Clock {
        &self.0.clock
    }

    pub(crate) fn unix_now(&self) -> Millis {
        self.0.clock.unix_now()
    }

    /// Decides a request whose whole body is at hand, and charges it if it passes.
    pub async fn decide(&self, request: &Request<'_>) -> Result<Admission, BadRequest> {
        let request =
            Request { has_body: request.has_body || !request.body.is_empty(), ..*request };
        let mut admission = Admission::new(self.engine(), &request);
        admission.decide(&request, &mut { request.body }, Overrides::NONE).await?;
        Ok(admission)
    }

    /// Puts a new policy in force. Counters are kept by rule name, and a changed limit applies at
    /// once to the count so far. A policy that asks for a [`Duty`] that nobody has taken on, or for
    /// another store or state folder, is an error, and the old one stays in force.
    pub fn reload(&self, policy: Policy) -> Result<(), StartError> {
        duty::check(&policy, &self.0.duties)?;
        if let Some(setting) = self.needing_restart(&policy).next() {
            return Err(StartError::NeedsRestart(setting));
        }
        self.reload_unchecked(policy);
        Ok(())
    }

    /// The settings that are read only at the start, and that `policy` has otherwise.
    pub fn needing_restart(&self, policy: &Policy) -> impl Iterator<Item = &'static str> + use<> {
        let (old, new) = (&self.0.store_settings, policy.store());
        let settings = [
            ("store.url", old.url != new.url),
            ("store.password", old.password != new.password),
            ("store.sentinel_password", old.sentinel_password != new.sentinel_password),
            ("store.ca", old.authorities != new.authorities),
            ("store.state_dir", old.state_dir != new.state_dir),
        ];
        settings.into_iter().filter_map(|(name, changed)| changed.then_some(name))
    }

    /// Puts in force what [`reload`](Self::reload) can, and ignores what it would refuse.
    pub fn reload_unchecked(&self, policy: Policy) {
        self.rebuild(Some(policy));
    }

    /// Makes a new engine, from a new policy or for new site tiers.
    pub(crate) fn rebuild(&self, policy: Option<Policy>) {
        let mut written = self.0.written.lock();
        if let Some(policy) = policy {
            *written = Arc::new(policy);
        }
        let policy = site_tiers::applied(&written, &self.0.registry);
        let previous = self.engine();
        self.0.engine.store(Arc::new(Engine::new(
            policy,
            &self.0.clock,
            &self.0.memory,
            self.0.link.as_ref(),
            previous.lasting.clone(),
            Some(&previous),
        )));
        previous.replace_with(&self.engine());
        self.0.engine_changes.send_replace(());
        self.0.registry.changes.send_replace(());
    }

    /// Frees expired counters and bans. On the system clock this happens by itself.
    pub fn sweep(&self) {
        self.0.memory.sweep(&self.0.clock);
        self.0.registry.prune(self.0.clock.settled_unix_time());
    }

    /// Writes the counters to the state folder, if there is one and they have changed. On the
    /// system clock this also happens every few seconds.
    pub fn save(&self) -> Result<(), StateError> {
        self.0.state.as_ref().map_or(Ok(()), |state| state.save(&self.0.memory, &self.0.clock))
    }

    /// Saves everything, strikes included, for a process that is about to end.
    pub fn save_for_exit(&self) -> Result<(), StateError> {
        let registry = &self.0.registry;
        let events = registry
            .save()
            .and_then(|()| registry.disk.lock().keep_strikes(registry.strikes.all()));
        self.save()
            .and(events.map_err(|why| StateError::Events(why.to_string())))
            .and(self.save_watches())
    }

    /// `None` on the memory store.
    pub fn store_status(&self) -> Option<StoreStatus> {
        self.0.link.as_ref().map(Link::status)
    }

    /// Resolves once the first attempt to reach a shared store has succeeded or failed.
    pub async fn started(&self) {
        if let Some(link) = &self.0.link {
            link.first_attempt().await;
        }
    }

    /// How many saves have failed.
    pub fn failed_saves(&self) -> u64 {
        self.0.state.as_ref().map_or(0, StateFolder::failed_saves)
    }
}
