//! Keeping this instance's events and the store's the same set.
//!
//! After connecting, and whenever the store's set turns out to be another, the feed reads it all
//! and then sends what it lacks. From there on it follows a cursor.

use std::{collections::HashSet, sync::Arc};

use tollgate_core::time::{DAY, Millis};

use super::servers::Servers;
use crate::{
    Limiter,
    registry::{Action, Claim, Event},
};

/// Keeps one script call to a few milliseconds of the server's time.
const PAGE: usize = 256;

#[derive(Default)]
pub(super) struct Feed {
    /// Which set the cursor is in; empty if the store has none.
    epoch: Option<String>,
    cursor: u64,
    /// While catching up, the ids that the store has.
    in_store: Option<HashSet<String>>,
    caught_up_at: Millis,
    unsent: Vec<String>,
    /// Won, and answered after the next full read: it shows what an earlier holder did.
    claims: Vec<Claim>,
}

impl Feed {
    pub fn publish(&mut self, event: &Event) {
        self.unsent.push(event.to_json());
    }

    pub fn is_current(&self) -> bool {
        self.epoch.is_some() && self.in_store.is_none()
    }

    /// Sends a page and reads one. Says whether there is more to do at once.
    pub async fn step(&mut self, servers: &Servers, limiter: &Limiter) -> Result<bool, String> {
        let prefix = limiter.engine().policy().store().prefix.get_ref().clone();
        self.make_claims(&prefix, servers, limiter).await?;
        let key = format!("{prefix}:@events");
        if !servers.reaches(&key) {
            // Everything unsent is on disk, and goes out when its shard is back.
            *self = Self::default();
            return Ok(false);
        }
        let (registry, now) = (&limiter.0.registry, limiter.unix_now());
        // The newest first: they are the ones that somebody is waiting for.
        let sending = self.unsent.split_off(self.unsent.len().saturating_sub(PAGE));
        let mut exchange = redis::cmd("EVAL");
        exchange.arg(include_str!("events.lua")).arg(1).arg(&key);
        exchange.arg(format!("epoch {:016x}", getrandom::u64().map_err(|why| why.to_string())?));
        exchange.arg(self.cursor).arg(2 * PAGE).arg(sending);
        let (epoch, cursor, page): (String, u64, Vec<Vec<u8>>) =
            servers.query(&key, &exchange).await?;

        // A daily pass also clears the store of what the audit trail has dropped.
        if self.epoch.as_ref() != Some(&epoch) || self.is_current() && now > self.caught_up_at + DAY
        {
            (self.epoch, self.cursor, self.in_store) = (Some(epoch), 0, Some(HashSet::new()));
            return Ok(true);
        }
        self.cursor = cursor;
        let (mut events, mut forgotten) = (Vec::new(), Vec::new());
        for (json, event) in page.iter().filter_map(|json| Some((json, Event::from_json(json)?))) {
            if event.is_forgotten(now) {
                forgotten.push(json)
            } else {
                events.push(Arc::new(event))
            }
        }
        if !forgotten.is_empty() {
            servers.query::<()>(&key, redis::cmd("ZREM").arg(&key).arg(forgotten)).await?;
        }
        if let Some(in_store) = &mut self.in_store {
            in_store.extend(events.iter().map(|event| event.id.clone()));
        }
        if !events.is_empty() {
            for event in registry.ingest(events, now) {
                match &event.action {
                    Action::Reset { client } => limiter.forget(client),
                    Action::Tiers { .. } => limiter.rebuild(None),
                    _ => {}
                }
            }
        }
        let has_more = page.len() == 2 * PAGE;
        if !has_more && let Some(in_store) = self.in_store.take() {
            self.send_missing(&in_store, limiter).map_err(|why| why.to_string())?;
            self.caught_up_at = now;
        }
        if !has_more {
            self.claims.drain(..).for_each(|claim| _ = claim.answer.send(true));
        }
        Ok(has_more || !self.unsent.is_empty())
    }

    async fn make_claims(
        &mut self,
        prefix: &str,
        servers: &Servers,
        limiter: &Limiter,
    ) -> Result<(), String> {
        let claims = &limiter.0.registry.claims;
        for claim in claims.take() {
            let (key, mut call) = (format!("{prefix}:@{}", claim.name), redis::cmd("EVAL"));
            call.arg(include_str!("claim.lua"))
                .arg(1)
                .arg(&key)
                .arg(claims.holder)
                .arg(claim.lease);
            if !servers.reaches(&key) {
                continue;
            }
            if servers.query(&key, &call).await? {
                self.claims.push(claim);
            } else {
                let _ = claim.answer.send(false);
            }
        }
        Ok(())
    }

    fn send_missing(
        &mut self,
        in_store: &HashSet<String>,
        limiter: &Limiter,
    ) -> Result<(), crate::ChangeError> {
        let (mut missing, mut before) = (Vec::new(), None);
        loop {
            let page = limiter.audit(None, before.as_deref(), 4096)?;
            let Some(oldest) = page.last() else { break };
            before = Some(oldest.id.clone());
            missing.extend(
                page.iter().filter(|event| !in_store.contains(&event.id)).map(Event::to_json),
            );
        }
        // Everything unsent is on disk, and so among these. A lift goes out before its ban.
        missing.reverse();
        self.unsent = missing;
        Ok(())
    }
}
