//! `[ban.nftables]`: mirroring the bans to a table in the kernel.
//!
//! Nothing is done at shutdown: each ban carries its own timeout, and runs out there.

mod nft;
mod script;
mod table;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::{sleep, timeout};
use tollgate_limiter::{Engine, Limiter};

use self::{script::Layout, table::Table};
use super::Firewalls;
use crate::config::CurrentConfig;

/// How often the table is looked for, in case someone has deleted it.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// `nft` reads every element even to list the rules, so a large table is checked less often.
const CHECK_DELAY_PER_BAN: Duration = Duration::from_micros(500);

/// Changes within this time go in one script.
const LEAST_PAUSE: Duration = Duration::from_millis(100);

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

pub async fn mirror(limiter: Limiter, config: CurrentConfig, firewalls: Arc<Firewalls>) {
    let mut changes = limiter.ban_changes();
    let (mut table, mut backoff, mut has_changes) = (None, FIRST_BACKOFF, true);
    loop {
        let (engine, started) = (limiter.engine(), Instant::now());
        let layout = config
            .borrow()
            .firewall
            .nftables
            .as_ref()
            .map(|settings| Layout::of(settings, engine.policy()));
        let result = update(&mut table, layout, &limiter, has_changes).await;
        if table.is_some() {
            firewalls.nftables.note(&result);
        } else {
            firewalls.nftables.note_unused();
        }
        if result.is_err() {
            wait_unless_reloaded(&engine, backoff).await;
            backoff = LONGEST_BACKOFF.min(backoff * 2);
            continue;
        }
        drop(engine);
        backoff = FIRST_BACKOFF;
        // The longer a round takes, the more changes the next one gathers.
        sleep(started.elapsed().clamp(LEAST_PAUSE, CHECK_INTERVAL)).await;
        let next_check = CHECK_INTERVAL + CHECK_DELAY_PER_BAN * limiter.ban_list().count() as u32;
        has_changes = timeout(next_check, changes.changed()).await.is_ok();
    }
}

async fn update(
    table: &mut Option<Table>,
    layout: Option<Layout>,
    limiter: &Limiter,
    has_changes: bool,
) -> anyhow::Result<()> {
    if let Some(old) = table
        && layout.as_ref().is_none_or(|layout| layout.table != old.name())
    {
        old.remove().await?;
        *table = None;
    }
    let Some(layout) = layout else { return Ok(()) };
    table.get_or_insert_with(|| Table::new(&layout)).update(layout, limiter, has_changes).await
}

/// A reload may be the cure, so it does not wait for the backoff.
async fn wait_unless_reloaded(engine: &Engine, backoff: Duration) {
    let started = Instant::now();
    while started.elapsed() < backoff && !engine.is_replaced() {
        sleep(LEAST_PAUSE).await;
    }
}
