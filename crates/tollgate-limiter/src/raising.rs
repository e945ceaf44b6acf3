//! Giving an address rates of its own for a time.

use std::net::IpAddr;

use tollgate_core::{algorithms::Rate, time::Period};

use crate::{
    Action, Attribution, ChangeError, Limiter,
    registry::{LONGEST_RAISE, MOST_RAISED},
};

impl Limiter {
    /// Gives an address, or its IPv6 prefix, each tier's rate at once and on every instance. `None`
    /// goes back to the policy's. It waits for the disk, so call it where blocking is allowed.
    pub fn raise(
        &self,
        address: IpAddr,
        limits: Vec<(String, Option<Rate>)>,
        lasting: Option<Period>,
        who: Attribution,
    ) -> Result<(), ChangeError> {
        who.check()?;
        let invalid = |why: &str| Err(ChangeError::Invalid(why.to_owned()));
        let has_rate = limits.iter().any(|(_, rate)| rate.is_some());
        match lasting {
            _ if limits.is_empty() => return invalid("there is nothing to change"),
            None if has_rate => return invalid("an address is raised for a time: give `for`"),
            Some(period) if period.0 > LONGEST_RAISE => {
                return invalid("an address can be raised for at most 366 days");
            }
            _ => {}
        }
        let (engine, registry, now) = (self.engine(), &self.0.registry, self.unix_now());
        let network = engine.policy().clients().network(address);
        let raised = registry.raises.of(network);
        if raised.is_none() && registry.raises.len() >= MOST_RAISED {
            let why = format!("at most {MOST_RAISED} addresses can be raised at once");
            return Err(ChangeError::Conflict(why));
        }
        let at = registry.raises.next_time(network, now);
        let event = |(tier, rate): (String, Option<Rate>)| {
            if let Some(rate) = rate {
                engine.policy().check_address_tier(&tier, rate).map_err(ChangeError::Invalid)?;
            } else if raised.as_ref().and_then(|own| own.get(&tier, now)).is_none() {
                let why = format!("the address has no rate of its own for `{tier}`");
                return Err(ChangeError::Conflict(why));
            }
            let until = now + rate.and(lasting).map_or(0, |period| period.0);
            Ok(who.event(at, Action::Raise { network, tier, rate, until }))
        };
        let events = limits.into_iter().map(event).collect::<Result<_, _>>()?;
        Ok(registry.commit(events, now)?)
    }
}
