//! Looks at a quota, which cost nothing.

use std::{ops::Deref, sync::Arc};

use tollgate_core::{
    BadRequest, Request, Verdict,
    algorithms::Standing,
    rules::{Check, Standings, Values},
    time::Millis,
};

use super::{Admission, Engine, Overrides};

impl<E: Deref<Target = Engine>> Admission<E> {
    /// In place of [`decide`](Self::decide), finds what that would answer. It spends nothing, earns
    /// no strike, restarts no lockout and is not watched. It leaves out `concurrency` and vouched
    /// credentials.
    pub async fn look(
        &mut self,
        request: &Request<'_>,
        overrides: Overrides<'_>,
    ) -> Result<(), BadRequest> {
        self.check_body(request.body)?;
        let (engine, client, now) = (&*self.engine, *self.client(), self.decided_at);
        self.verdict = match engine.sender(request, &client, overrides.caller, None, now) {
            Ok(sender) => {
                let mut matched = engine.policy().match_rules(request, client, sender.user)?;
                engine.adjust(&mut matched, overrides);
                matched.checks.retain(|check| !check.is_permit);
                let standings = engine.look(&matched.checks, now).await;
                Verdict::new(engine.policy(), matched, standings)
            }
            Err(barred) => barred.verdict(client),
        };
        Ok(())
    }
}

impl Engine {
    async fn look(&self, checks: &[Check], now: Millis) -> Standings {
        match &self.shared {
            Some(shared) if !checks.is_empty() => {
                // A re-read changes nothing in the store, and its reply refreshes the mirror.
                let rereads = shared.decide(&rereads(checks), None, now).await;
                let now = self.clock.now();
                let each = checks.iter().zip(rereads);
                each.map(|(check, reread)| self.peek_at_mirror(check, reread, now)).collect()
            }
            _ => checks.iter().map(|check| self.peek(check, now)).collect(),
        }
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
