//! Looks at a quota, which cost nothing.

use std::{num::NonZeroU32, sync::Arc};

use tollgate_core::{
    BadRequest, Request, Verdict,
    algorithms::Standing,
    identity::Client,
    rules::{Check, Values},
    time::Millis,
};

use super::Engine;
use crate::Caller;

impl Engine {
    /// What [`decide_costing`](Self::decide_costing) would answer. It spends nothing, earns no strike,
    /// restarts no lockout and is not watched. It leaves out `concurrency` and vouched credentials.
    pub async fn look(
        &self,
        request: &Request<'_>,
        client: Client,
        caller: Option<&Caller>,
        cost: NonZeroU32,
        now: Millis,
    ) -> Result<Verdict, BadRequest> {
        let user = match self.sender(request, &client, caller, None, now) {
            Ok(sender) => sender.user,
            Err(barred) => return Ok(barred.verdict(client)),
        };
        let mut matched = self.policy().match_rules(request, client, user)?;
        self.adjust(&mut matched, caller, cost);
        matched.checks.retain(|check| !check.is_permit);
        let standings = match &self.shared {
            Some(shared) if !matched.checks.is_empty() => {
                // A re-read changes nothing in the store, and its reply refreshes the mirror.
                let rereads = shared.decide(&rereads(&matched.checks), None, now).await;
                let now = self.clock.now();
                let each = matched.checks.iter().zip(rereads);
                each.map(|(check, reread)| self.peek_at_mirror(check, reread, now)).collect()
            }
            _ => matched.checks.iter().map(|check| self.peek(check, now)).collect(),
        };
        Ok(Verdict::new(self.policy(), matched, standings))
    }

    pub(super) fn peek(&self, check: &Check, now: Millis) -> Standing {
        let is_new = |marker: &&Check| self.tables.recall(marker, now)[0].is_empty();
        let new_values = check.markers().iter().filter(is_new).count() as u16;
        let whole = Check { cost: check.cost_with(new_values), ..check.clone() };
        Standing { new_values, ..self.tables.peek(&whole, now) }
    }

    fn peek_at_mirror(&self, check: &Check, reread: Standing, now: Millis) -> Standing {
        if reread.uncounted {
            return reread;
        }
        let standing = self.peek(check, now);
        if !reread.local || standing.refused {
            return standing;
        }
        // While the store is down, this instance has only its share of what is left.
        match reread.remaining.checked_sub(check.cost_with(standing.new_values)) {
            Some(remaining) => Standing { remaining, ..standing },
            None => Standing { refused: true, ..reread },
        }
    }
}

/// The checks, then their markers, each at no cost.
fn rereads(checks: &[Check]) -> Vec<Check> {
    let no_values = Arc::new(Values { markers: Vec::new(), cost: 0 });
    let reread =
        |check: &Check| Check { cost: 0, values: Some(no_values.clone()), ..check.clone() };
    checks.iter().chain(checks.iter().flat_map(Check::markers)).map(reread).collect()
}
