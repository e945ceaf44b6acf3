//! Keeping this instance's events and the store's the same set.
//!
//! After connecting, and whenever the store's set turns out to be another, an instance reads it all
//! and then sends what it lacks. From there on it follows a cursor.

use std::{collections::HashSet, sync::Arc};

use tollgate_core::time::{DAY, Millis};

use crate::{
    moderation::{
        audit::ChangeError,
        events::event::{Event, EventKind},
        quotas::Quotas,
        state::{claims::Claim, context::Context, moderation::Outbox},
    },
    store::redis::transport::{error::TransportError, servers::Servers},
    support::random::random,
};

/// Keeps one script call to a few milliseconds of the server's time.
const PAGE: usize = 256;

#[derive(Debug, thiserror::Error)]
pub(super) enum ReplicationError {
    #[error(transparent)]
    Store(#[from] TransportError),
    #[error(transparent)]
    Disk(#[from] ChangeError),
}

#[derive(Default)]
pub(super) struct EventExchange {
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

impl EventExchange {
    pub fn publish(&mut self, event: &Event) {
        self.unsent.push(event.to_json());
    }

    pub fn is_current(&self) -> bool {
        self.epoch.is_some() && self.in_store.is_none()
    }

    /// Sends a page and reads one. Says whether there is more to do at once.
    pub async fn step(
        &mut self,
        servers: &Servers,
        context: &dyn Context,
    ) -> Result<bool, ReplicationError> {
        let prefix = context.policy().store().prefix.get_ref().clone();
        self.make_claims(&prefix, servers, context).await?;
        let key = format!("{prefix}:@events");
        if !servers.reaches(&key) {
            // Everything unsent is on disk, and goes out when its shard is back.
            *self = Self::default();
            return Ok(false);
        }
        let (moderation, now) = (context.moderation(), context.moderation().now());
        // The newest first: they are the ones that somebody is waiting for.
        let sending = self.unsent.split_off(self.unsent.len().saturating_sub(PAGE));
        let mut exchange = redis::cmd("EVAL");
        exchange.arg(include_str!("events.lua")).arg(1).arg(&key);
        exchange.arg(format!("epoch {:016x}", random()));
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
            for event in moderation.ingest(events, now) {
                match &event.kind {
                    EventKind::Reset { client } => Quotas(context).forget(client),
                    EventKind::Tiers { .. } => context.apply_site_tiers(),
                    _ => {}
                }
            }
        }
        let has_more = page.len() == 2 * PAGE;
        if !has_more && let Some(in_store) = self.in_store.take() {
            self.send_missing(&in_store, context)?;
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
        context: &dyn Context,
    ) -> Result<(), TransportError> {
        let Some(Outbox { claims, .. }) = context.moderation().outbox.get() else { return Ok(()) };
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
        context: &dyn Context,
    ) -> Result<(), ChangeError> {
        let (mut missing, mut before) = (Vec::new(), None);
        loop {
            let page = context.moderation().audit(None, before.as_deref(), 4096)?;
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
