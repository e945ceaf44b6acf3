//! Mirroring the bans in force to one IP list at Cloudflare.

mod api;
mod difference;
mod list;
mod pace;
mod ranges;
mod refusal;
mod round;
mod schedule;
mod wanted;

use std::sync::Arc;

use tollgate_limiter::Limiter;

use self::{list::ApiState, schedule::Schedule};
use super::Firewalls;
use crate::config::{Cloudflare, CurrentConfig};

pub async fn mirror(limiter: Limiter, config: CurrentConfig, firewalls: Arc<Firewalls>) {
    let health = &firewalls.cloudflare;
    let mut api_state = ApiState::default();
    loop {
        let Some(settings) = settings_in_force(&config) else {
            health.note_unused();
            settings_change(&limiter, &config, None).await;
            continue;
        };
        tokio::select! {
            biased;
            () = settings_change(&limiter, &config, Some(&settings)) => {}
            () = Schedule::new(&limiter, &settings, health).run(&mut api_state) => {}
        }
        // Entries have no expiry of their own: left behind, they would block for ever.
        if settings_in_force(&config).is_none_or(|new| new.list_id != settings.list_id)
            && let Err(why) = round::withdraw(&limiter, &settings, &mut api_state).await
        {
            tracing::warn!(
                list_id = settings.list_id,
                "a Cloudflare list that is no longer used may still hold bans; \
                 delete its entries with the comment `{}`: {why:#}",
                list::COMMENT
            );
        }
    }
}

fn settings_in_force(config: &CurrentConfig) -> Option<Cloudflare> {
    config.borrow().firewall.cloudflare.clone()
}

async fn settings_change(limiter: &Limiter, config: &CurrentConfig, from: Option<&Cloudflare>) {
    let mut changes = limiter.ban_changes();
    while config.borrow().firewall.cloudflare.as_ref() == from {
        // The limiter holds the sender, so this cannot fail.
        let _ = changes.changed().await;
    }
}
