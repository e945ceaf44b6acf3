//! A direct check under one engine.

use std::{
    net::{IpAddr, Ipv6Addr},
    sync::Arc,
};

use tollgate_core::{
    algorithms::{NEVER, Standing},
    rules::{Check, Key, KeyPart, Mode, OnFailure, Rule},
    time::{Millis, SECOND},
};

use super::{Checking, RuleError, Subject, checking::Asked};
use crate::{Engine, Limiter};

#[derive(Clone, Copy)]
pub(super) struct Ask {
    /// The rule's own if `None`.
    pub cost: Option<u32>,
    pub spends: bool,
}

#[derive(Clone)]
pub(super) struct Bound {
    engine: Arc<Engine>,
    /// `None` if the rule has left the policy.
    rule: Option<usize>,
}

/// An address that stays in registers. Copying an `IpAddr` for a rare branch stalls every call.
#[derive(Clone, Copy)]
struct Bits(u128);

impl Bits {
    #[inline(always)]
    fn of(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V4(address) => 0xffff << 32 | u128::from(address.to_bits()),
            IpAddr::V6(address) => address.to_bits(),
        })
    }

    #[inline(never)]
    fn address(self) -> IpAddr {
        Ipv6Addr::from_bits(self.0).to_canonical()
    }
}

impl Bound {
    pub fn new(engine: Arc<Engine>, name: &str) -> Self {
        Self { rule: engine.position(name), engine }
    }

    /// Whether direct checks enforce the whole rule.
    pub fn fitness(&self, name: &str) -> Result<(), RuleError> {
        let rule = self.rule.ok_or_else(|| RuleError::Unknown(name.to_owned()))?;
        let setting = match &self.engine.policy().rules()[rule] {
            Rule { concurrency: Some(_), .. } => "concurrency",
            Rule { distinct: Some(_), .. } => "distinct",
            Rule { key, .. } if key[..] == [KeyPart::Global] => "key = \"global\"",
            _ => return Ok(()),
        };
        Err(RuleError::NeedsRequest { rule: name.to_owned(), setting })
    }

    #[inline(always)]
    pub fn is_replaced(&self) -> bool {
        self.engine.is_replaced()
    }

    #[inline(always)]
    pub fn ask(&self, limiter: &Limiter, subject: Subject, ask: Ask) -> Checking {
        let (engine, policy) = (&*self.engine, self.engine.policy());
        // Each arm makes its own check, because copying a key that was just written stalls.
        match subject {
            Subject::Address(address) => {
                let (key, bits) = (policy.clients().key(Some(address)), Bits::of(address));
                let (registry, now) = (&engine.lasting.registry, engine.clock.now());
                if registry.book.has_bans()
                    && let Some(time_left) = engine.ban(Some(bits.address()), now)
                {
                    return Checking::answered(barred(time_left));
                }
                let counting = self.counting().filter(|_| {
                    !(policy.clients().has_allow_list()
                        && policy.clients().is_allow_listed(bits.address()))
                });
                let Some((index, rule)) = counting else {
                    return Checking::answered(Standing::UNCOUNTED);
                };
                let mut check = Check::new(index, key, ask.cost.unwrap_or(rule.cost));
                if registry.raises.has_any() {
                    engine.hold_to_address(Some(bits.address()), std::slice::from_mut(&mut check));
                }
                self.count(limiter, &check, ask, Some(bits), now)
            }
            Subject::Name(name) => {
                let account = engine.lasting.registry.roll.terms(name);
                let is_suspended = account.as_ref().is_some_and(|own| own.suspension.is_some());
                if is_suspended && policy.mode() == Mode::Enforce {
                    return Checking::answered(barred(NEVER));
                }
                let Some((index, rule)) = self.counting() else {
                    return Checking::answered(Standing::UNCOUNTED);
                };
                let mut check = Check::new(index, Key::UNSET, ask.cost.unwrap_or(rule.cost));
                check.key.set_user(name);
                if account.is_some() {
                    engine.hold_to_account(name, std::slice::from_mut(&mut check));
                }
                // The key's bytes settle while the clock is read.
                self.count(limiter, &check, ask, None, engine.clock.now())
            }
        }
    }

    #[inline(always)]
    fn counting(&self) -> Option<(usize, &Rule)> {
        let rule = &self.engine.policy().rules()[self.rule?];
        (rule.mode != Mode::Off && !rule.limits.is_empty()).then_some((self.rule?, rule))
    }

    #[inline(always)]
    fn count(
        &self,
        limiter: &Limiter,
        check: &Check,
        Ask { spends, .. }: Ask,
        address: Option<Bits>,
        now: Millis,
    ) -> Checking {
        let (engine, rule) = (&*self.engine, &self.engine.policy().rules()[check.rule]);
        let (standing, address) = match (engine.shared.is_some(), spends) {
            (false, true) => (engine.tables.decide_one(check, now), address),
            (false, false) => (engine.tables.peek(check, now), None),
            (true, true) => return Checking::asked(self.check_shared(check, address)),
            (true, false) => return Checking::asked(self.look_shared(limiter, check)),
        };
        Checking::answered(conclude(engine, rule, address, standing, now))
    }

    #[inline(never)]
    fn check_shared(&self, check: &Check, address: Option<Bits>) -> Asked {
        let (engine, check) = (self.engine.clone(), check.clone());
        Box::pin(async move {
            let rule = &engine.policy().rules()[check.rule];
            let shared = engine.shared.as_ref().expect("checked by the caller");
            let now = engine.clock.now();
            let standing = shared.decide(&[check], None, now).await[0];
            conclude(&engine, rule, address, standing, now)
        })
    }

    fn look_shared(&self, limiter: &Limiter, check: &Check) -> Asked {
        let (engine, limiter, check) = (self.engine.clone(), limiter.clone(), check.clone());
        Box::pin(async move {
            let rule = &engine.policy().rules()[check.rule];
            let sync = limiter.0.sync.as_ref().expect("it comes with a shared store");
            let stored = sync.read(vec![check.clone()], engine.clone()).await;
            let standing = match (stored.ok().and_then(|mut all| all.pop()), rule.on_failure) {
                (Some((counters, now)), _) => {
                    let limits = check.limits(&rule.limits).iter().copied();
                    Standing::assess(limits.zip(counters), check.cost, now)
                }
                (None, OnFailure::Local) => {
                    Standing { local: true, ..engine.tables.peek(&check, engine.clock.now()) }
                }
                (None, OnFailure::Allow) => Standing::UNCOUNTED,
                (None, OnFailure::Refuse) => Standing { limit: u32::MAX, ..barred(SECOND) },
            };
            conclude(&engine, rule, None, standing, engine.clock.now())
        })
    }
}

fn barred(wait: Millis) -> Standing {
    Standing { refused: true, limit: 0, remaining: 0, reset: wait, ..Standing::UNCOUNTED }
}

/// The standing as the caller is told it. A refusal is a strike against `address`.
#[inline(always)]
fn conclude(
    engine: &Engine,
    rule: &Rule,
    address: Option<Bits>,
    standing: Standing,
    now: Millis,
) -> Standing {
    let refused = standing.refused && rule.mode == Mode::Enforce;
    if refused
        && rule.strikes
        && standing.is_own_refusal()
        && let Some(address) = address
    {
        engine.strike_at(address.address(), now);
    }
    Standing { refused, ..standing }
}
