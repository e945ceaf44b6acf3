//! Holding checks to their user's or their address's own rates.

use std::net::IpAddr;

use tollgate_core::{
    Policy,
    algorithms::Rate,
    rules::{Check, KeyPart},
};

use super::moderation::Moderation;

impl Moderation {
    /// A check that is already held to its account's rates keeps them.
    #[inline]
    pub fn hold_to_address(&self, policy: &Policy, address: Option<IpAddr>, checks: &mut [Check]) {
        if self.raises.has_any()
            && let Some(address) = address
        {
            self.apply_raises(policy, address, checks);
        }
    }

    #[cold]
    fn apply_raises(&self, policy: &Policy, address: IpAddr, checks: &mut [Check]) {
        let Some(raised) = self.raises.of(policy.clients().network(address)) else { return };
        let (key, now) = (policy.clients().key(Some(address)), self.now());
        for check in checks.iter_mut().filter(|check| check.own_limits.is_none()) {
            let rule = &policy.rules()[check.rule];
            if check.key == key || rule.key.contains(&KeyPart::Ip) {
                check.own_limits = rule.limits_with(|tier| Some(raised.get(tier, now)?.0));
            }
        }
    }

    #[inline]
    pub fn hold_to_account(&self, policy: &Policy, id: &str, checks: &mut [Check]) {
        if let Some(account) = self.accounts.with_overrides(id) {
            let now = self.now();
            hold_to_rates(policy, checks, |tier| account.rate(tier, now));
        }
    }
}

/// Gives the checks of rules that count by user the rates that `own` has for their tiers.
pub(crate) fn hold_to_rates(
    policy: &Policy,
    checks: &mut [Check],
    own: impl Fn(&str) -> Option<Rate>,
) {
    for check in checks.iter_mut().filter(|check| !check.is_permit) {
        let rule = Some(&policy.rules()[check.rule]).filter(|rule| rule.is_per_account());
        check.own_limits = rule.and_then(|rule| rule.limits_with(&own));
    }
}
