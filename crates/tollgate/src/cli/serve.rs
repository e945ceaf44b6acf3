//! `tollgate serve`.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{ArgGroup, Args};
use tollgate_core::{
    algorithms::Rate,
    config::{List, Listen, StoreUrl, TrustedProxy, Upstream, settings::Settings},
};
use tollgate_limiter::PolicyFile;

use super::{DEFAULT_POLICY, ProfileArgs, wrong_usage};
use crate::{
    server::{
        Source, {self},
    },
    telemetry::logging::LogArgs,
};

#[derive(Args)]
#[command(group(ArgGroup::new("door").args(["upstream", "decision"]).multiple(true)))]
pub struct Serve {
    /// The policy file, which is reloaded on SIGHUP and on change [default: tollgate.toml]
    #[arg(env = "TOLLGATE_POLICY", conflicts_with = "limit")]
    policy: Option<PathBuf>,
    /// Instead of a file: limits on all requests, by address, such as 120/min
    #[arg(
        long,
        env = "TOLLGATE_LIMIT",
        value_delimiter = ',',
        value_name = "RATES",
        requires = "door"
    )]
    limit: Vec<Rate>,
    #[command(flatten)]
    overrides: Overrides,
    /// Where counters, bans and the admin token are kept across restarts [default: tollgate-state, here or beside the policy]
    #[arg(long, env = "TOLLGATE_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    #[command(flatten)]
    profiles: ProfileArgs,
    #[command(flatten)]
    log: LogArgs,
}

/// URLs stay text until after clap, which would quote a password in its error.
#[derive(Args)]
struct Overrides {
    /// Where clients connect [default: 127.0.0.1:8080]
    #[arg(long, env = "TOLLGATE_LISTEN", value_delimiter = ',', value_name = "ADDRESSES")]
    listen: Vec<Listen>,
    /// The API to forward to
    #[arg(long, env = "TOLLGATE_UPSTREAM", value_name = "URL", hide_env_values = true)]
    upstream: Option<String>,
    /// Where nginx, Caddy, Traefik or an application asks for decisions [default: off]
    #[arg(long, env = "TOLLGATE_DECISION", value_name = "ADDRESS")]
    decision: Option<Listen>,
    /// Where health checks, metrics and the admin API are served [default: 127.0.0.1:9090]
    #[arg(long, env = "TOLLGATE_ADMIN", value_name = "ADDRESS")]
    admin: Option<Listen>,
    /// Where counters are kept [default: memory]
    #[arg(long, env = "TOLLGATE_STORE", value_name = "URL", hide_env_values = true)]
    store: Option<String>,
    /// Proxies whose X-Forwarded-For is believed: addresses, ranges, cloudflare, unix
    #[arg(long, env = "TOLLGATE_TRUSTED_PROXIES", value_delimiter = ',', value_name = "LIST")]
    trusted_proxies: Vec<TrustedProxy>,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, env = "TOLLGATE_WORKERS", value_name = "COUNT")]
    workers: Option<NonZeroUsize>,
}

impl Overrides {
    fn into_adjustment(self) -> impl Fn(&mut Settings) + Send + Sync {
        let upstream = self
            .upstream
            .as_deref()
            .map(|url| url.parse::<Upstream>().unwrap_or_else(|why| wrong_usage("serve", &why)));
        let store = self
            .store
            .as_deref()
            .map(|url| url.parse::<StoreUrl>().unwrap_or_else(|why| wrong_usage("serve", &why)));
        move |settings| {
            if !self.listen.is_empty() {
                settings.proxy.listen = List(self.listen.clone());
            }
            if !self.trusted_proxies.is_empty() {
                settings.clients.trusted_proxies = List(self.trusted_proxies.clone());
            }
            if let Some(admin) = &self.admin {
                settings.admin.listen = admin.clone();
            }
            if let Some(store) = &store {
                settings.store.url = store.clone();
            }
            settings.proxy.upstream = upstream.clone().or(settings.proxy.upstream.take());
            settings.decision.listen = self.decision.clone().or(settings.decision.listen.take());
            settings.proxy.workers = self.workers.or(settings.proxy.workers);
        }
    }
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let rates: Vec<String> = self.limit.iter().map(Rate::to_string).collect();
        let fixed_text =
            (!rates.is_empty()).then(|| format!("[[rule]]\nname = \"all\"\nlimit = {rates:?}\n"));
        let path = match self.policy {
            Some(path) => path,
            None if fixed_text.is_some() => "--limit".into(),
            None if Path::new(DEFAULT_POLICY).exists() => DEFAULT_POLICY.into(),
            None => wrong_usage(
                "serve",
                "there is no tollgate.toml here\n\
                 run `tollgate init`, name a policy file, or give --upstream URL --limit 120/min",
            ),
        };
        let file = PolicyFile::new(path)
            .with_profiles(self.profiles.profile)
            .with_overrides(self.overrides.into_adjustment());
        let _logs = self.log.start();
        server::run(Source { file, fixed_text }, self.state_dir, |_| {})
    }
}
