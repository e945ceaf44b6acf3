//! Holding checks to their user's or their address's own tiers, and to their request's cost.

use std::{net::IpAddr, num::NonZeroU32, sync::Arc};

use tollgate_core::{
    algorithms::Rate,
    rules::{Check, KeyPart, RuleMatch},
};

use super::{Engine, Overrides};
use crate::Caller;

impl Engine {
    /// Gives the checks the user's own tiers and the request's cost.
    #[inline(always)]
    pub(super) fn adjust(&self, matched: &mut RuleMatch, Overrides { caller, cost }: Overrides) {
        match caller.filter(|caller| caller.has_tiers()) {
            Some(caller) => {
                self.hold_to_caller(caller, &mut matched.checks);
                self.hold_to_address(matched.client.address, &mut matched.checks);
            }
            None => self.apply_own_limits(matched),
        }
        if cost > NonZeroU32::MIN {
            multiply_costs(&mut matched.checks, cost);
        }
    }

    #[inline]
    pub(super) fn apply_own_limits(&self, matched: &mut RuleMatch) {
        if let Some(user) = &matched.user {
            self.hold_to_account(user, &mut matched.checks);
        }
        self.hold_to_address(matched.client.address, &mut matched.checks);
    }

    /// A check that is already held to its account's tiers keeps them.
    #[inline(always)]
    pub(crate) fn hold_to_address(&self, address: Option<IpAddr>, checks: &mut [Check]) {
        if self.lasting.registry.raises.has_any()
            && let Some(address) = address
        {
            self.apply_raises(address, checks);
        }
    }

    #[cold]
    fn apply_raises(&self, address: IpAddr, checks: &mut [Check]) {
        let clients = &self.policy().clients();
        let Some(raised) = self.lasting.registry.raises.of(clients.network(address)) else {
            return;
        };
        let (key, now) = (clients.key(Some(address)), self.clock.unix_now());
        for check in checks.iter_mut().filter(|check| check.own_limits.is_none()) {
            let rule = &self.policy().rules()[check.rule];
            if check.key == key || rule.key.contains(&KeyPart::Ip) {
                check.own_limits = rule.limits_with(|tier| Some(raised.get(tier, now)?.0));
            }
        }
    }

    #[inline]
    pub(crate) fn hold_to_account(&self, id: &str, checks: &mut [Check]) {
        if let Some(account) = self.lasting.registry.roll.terms(id) {
            let now = self.clock.unix_now();
            self.hold_to(checks, |tier| account.rate(tier, now));
        }
    }

    /// What an operator set on the account outranks what the application says.
    fn hold_to_caller(&self, caller: &Caller, checks: &mut [Check]) {
        let account = self.lasting.registry.roll.terms(&caller.user);
        let now = self.clock.unix_now();
        let of_account = |tier: &str| account.as_ref()?.rate(tier, now);
        self.hold_to(checks, |tier| of_account(tier).or_else(|| caller.rate(tier)));
    }

    fn hold_to(&self, checks: &mut [Check], own: impl Fn(&str) -> Option<Rate>) {
        for check in checks.iter_mut().filter(|check| !check.is_permit) {
            let rule =
                Some(&self.policy().rules()[check.rule]).filter(|rule| rule.is_per_account());
            check.own_limits = rule.and_then(|rule| rule.limits_with(&own));
        }
    }
}

#[cold]
fn multiply_costs(checks: &mut [Check], times: NonZeroU32) {
    for check in checks.iter_mut().filter(|check| !check.is_permit) {
        check.cost = check.cost.saturating_mul(times.get());
        if let Some(values) = check.values.as_mut().map(Arc::make_mut) {
            values.cost = values.cost.saturating_mul(times.get());
        }
    }
}
