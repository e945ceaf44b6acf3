//! Looking at one client's counters, and resetting them.

use tollgate_core::{
    Policy,
    algorithms::{Counter, Limit, Rate},
    rules::{Check, Key, KeyPart, Mode},
    time::Millis,
};

use crate::{
    Attribution, ChangeError, Limiter,
    registry::{Action, ClientId},
};

/// What [`Limiter::usage`] finds.
#[derive(Clone, Debug)]
pub struct Usage {
    /// Each limit of each rule that counts by this kind of client alone.
    pub tiers: Vec<TierUsage>,
    /// Rules that count by more, such as an address and an id. Their counters cannot be listed.
    pub unlisted_rules: Vec<String>,
    /// Refusals by this instance that count toward a ban, for an address under `ban.after`.
    pub strikes: Option<usize>,
    /// The shared store is down, so these are this instance's own counts.
    pub is_local_view: bool,
}

/// Where a client stands against one limit of one rule.
#[derive(Clone, Debug)]
pub struct TierUsage {
    pub rule: String,
    pub tier: String,
    pub rate: Rate,
    /// The policy's rate.
    pub usual_rate: Rate,
    /// The Unix time when the client's own rate ends, if it has one that does.
    pub own_until: Option<Millis>,
    /// The most that can be left.
    pub limit: u32,
    pub used: u64,
    pub remaining: u32,
    /// Until the window ends; `None` if nothing is spent.
    pub reset: Option<Millis>,
}

/// The counters that are a client's alone, and the rules that also count by something else.
fn checks_of(policy: &Policy, client: &ClientId) -> (Vec<Check>, Vec<String>) {
    let (key, part) = match client {
        ClientId::Address(address) => (policy.clients().key(Some(*address)), KeyPart::Ip),
        ClientId::User(id) => (Key::user(id), KeyPart::User),
    };
    let (mut checks, mut unlisted) = (Vec::new(), Vec::new());
    for (index, rule) in policy
        .rules()
        .iter()
        .enumerate()
        .filter(|(_, rule)| !rule.limits.is_empty() && rule.mode != Mode::Off)
    {
        match &rule.key[..] {
            [only] if *only == part || part == KeyPart::Ip && rule.can_fall_back_to_address() => {
                checks.push(Check::new(index, key.clone(), 0));
            }
            parts if parts.contains(&part) => unlisted.push(rule.name.clone()),
            _ => {}
        }
    }
    (checks, unlisted)
}

impl Limiter {
    /// One client's counters. It spends nothing.
    pub async fn usage(&self, client: &ClientId) -> Usage {
        let engine = self.engine();
        let policy = engine.policy();
        let (mut checks, unlisted_rules) = checks_of(policy, client);
        match client {
            ClientId::User(id) => engine.hold_to_account(id, &mut checks),
            ClientId::Address(address) => engine.hold_to_address(Some(*address), &mut checks),
        }
        let stored = match &self.0.sync {
            Some(sync) => sync.read(checks.clone(), engine.clone()).await.ok(),
            None => None,
        };
        let is_local_view = self.0.sync.is_some() && stored.is_none();
        let now = self.clock().now();
        let counters = stored.unwrap_or_else(|| {
            checks.iter().map(|check| (engine.tables.recall(check, now), now)).collect()
        });
        let mut tiers = Vec::new();
        for (check, (counters, now)) in checks.iter().zip(counters) {
            let rule = &policy.rules()[check.rule];
            let tier =
                |(((tier, usual), limit), counter): (((&String, &Limit), &Limit), Counter)| {
                    TierUsage {
                        rule: rule.name.clone(),
                        tier: tier.clone(),
                        rate: limit.rate(),
                        usual_rate: usual.rate(),
                        own_until: self.own_until(policy, client, tier),
                        limit: limit.capacity,
                        used: limit.spent(counter, now),
                        remaining: limit.remaining(counter, now),
                        reset: (!counter.is_empty()).then(|| limit.reset(counter, now)),
                    }
                };
            let usual = rule.tiers.iter().zip(&rule.limits);
            tiers.extend(usual.zip(check.limits(&rule.limits)).zip(counters).map(tier));
        }
        let strikes = match client {
            ClientId::Address(address) => policy.ban().threshold().map(|threshold| {
                self.0.registry.strikes.count(
                    policy.clients().network(*address),
                    threshold,
                    self.unix_now(),
                )
            }),
            ClientId::User(_) => None,
        };
        Usage { tiers, unlisted_rules, strikes, is_local_view }
    }

    fn own_until(&self, policy: &Policy, client: &ClientId, tier: &str) -> Option<Millis> {
        let (registry, now) = (&self.0.registry, self.unix_now());
        match client {
            ClientId::Address(address) => {
                Some(registry.raises.of(policy.clients().network(*address))?.get(tier, now)?.1)
            }
            ClientId::User(id) => {
                registry.roll.terms(id)?.limits.get(tier)?.until.filter(|until| *until > now)
            }
        }
    }

    /// Clears the counters that [`usage`](Self::usage) lists, and the strikes, on every instance.
    /// A ban stays. It needs a Tokio runtime.
    pub async fn reset(&self, client: ClientId, who: Attribution<'_>) -> Result<(), ChangeError> {
        who.check()?;
        let (engine, now) = (self.engine(), self.unix_now());
        if let Some(sync) = &self.0.sync {
            let strikes_of = match client {
                ClientId::Address(address) => Some(engine.policy().clients().network(address)),
                ClientId::User(_) => None,
            };
            sync.delete(checks_of(engine.policy(), &client).0, strikes_of, engine)
                .await
                .map_err(ChangeError::Store)?;
        }
        let (registry, event) =
            (self.0.registry.clone(), who.event(now, Action::Reset { client: client.clone() }));
        tokio::task::spawn_blocking(move || registry.commit(vec![event], now))
            .await
            .expect("a commit does not panic")?;
        self.forget(&client);
        Ok(())
    }

    /// Clears what this instance holds on a client.
    pub(crate) fn forget(&self, client: &ClientId) {
        let engine = self.engine();
        for check in checks_of(engine.policy(), client).0 {
            engine.tables.forget(&check, self.clock().now());
        }
        if let ClientId::Address(address) = client {
            self.0.registry.strikes.clear(engine.policy().clients().network(*address));
        }
    }
}
