//! One round: read the list, compare, and send the difference.

use anyhow::ensure;
use tollgate_limiter::{IpNet, Limiter};

use super::{
    difference::Difference,
    list::{ApiState, List},
    wanted::DesiredEntries,
};
use crate::config::Cloudflare;

const BATCH: usize = 1000;

pub struct RoundResult {
    pub wanted: Vec<IpNet>,
    /// Stale entries that stay until this instance has all the bans.
    pub held_back: usize,
    /// Wanted entries that there was no room for.
    shortfall: usize,
}

impl RoundResult {
    pub fn completeness(&self) -> anyhow::Result<()> {
        ensure!(
            self.held_back == 0,
            "entries to remove wait until the shared store has given this instance all its bans"
        );
        ensure!(
            self.shortfall == 0,
            "the Cloudflare list is at `max_items`, which leaves out the oldest entries: {}",
            self.shortfall
        );
        Ok(())
    }
}

pub async fn run(
    limiter: &Limiter,
    settings: &Cloudflare,
    api_state: &mut ApiState,
) -> anyhow::Result<RoundResult> {
    let mut list = List::open(settings, api_state)?;
    // Read afresh each time: adding an address that someone else has listed would take it over.
    let items = list.items().await?;
    let wanted = DesiredEntries::now(limiter).await;
    let difference = Difference::new(&items, &wanted.entries, settings.max_items.get());
    let held_back = if wanted.is_complete {
        remove(&mut list, &difference.remove, limiter).await?
    } else {
        difference.remove.len()
    };
    let add =
        &difference.add[..difference.add.len().min(difference.room.saturating_sub(held_back))];
    for batch in add.chunks(BATCH) {
        list.add(batch).await?;
    }
    Ok(RoundResult { wanted: wanted.entries, held_back, shortfall: difference.shortfall })
}

/// Takes Tollgate's entries out of a list that the policy no longer names.
pub async fn withdraw(
    limiter: &Limiter,
    settings: &Cloudflare,
    api_state: &mut ApiState,
) -> anyhow::Result<()> {
    let mut list = List::open(settings, api_state)?;
    let items = list.items().await?;
    let held_back = remove(&mut list, &Difference::new(&items, &[], 0).remove, limiter).await?;
    ensure!(held_back == 0, "nothing is removed while the shared store is down");
    Ok(())
}

/// Says how many had to stay.
async fn remove(list: &mut List<'_>, ids: &[&str], limiter: &Limiter) -> anyhow::Result<usize> {
    let mut left = ids.len();
    for batch in ids.chunks(BATCH).take_while(|_| limiter.ban_list().is_complete()) {
        list.remove(batch).await?;
        left -= batch.len();
    }
    Ok(left)
}
