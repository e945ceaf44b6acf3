//! Checking one rule directly, for work that is not an HTTP request.

mod checking;
mod resolved;
mod subject;

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use tollgate_core::{Policy, PolicyError, algorithms::Rate};

use self::resolved::{Charge, ResolvedRule};
use crate::runtime::{error::StartError, limiter::Limiter};

pub use self::{checking::Checking, resolved::RuleError, subject::Subject};

/// One rule's limits, checked for a [`Subject`]. Cheap to clone.
///
/// - A rule that is exempt, off, in shadow or no longer in the policy refuses nobody for its limits.
/// - A banned address is refused until its ban ends, and a suspended account with no wait. Both
///   have a `limit` of 0. An address's refusals count toward `ban.after`, as a request's do.
/// - `match`, `host`, `when` and `refund_on` are about requests and responses, and play no part.
/// - It follows reloads by the rule's name.
///
/// ```
/// use tollgate_limiter::RuleHandle;
///
/// let emails = RuleHandle::from_rates(["10/min", "100/h"])?;
/// assert_eq!(emails.spend("ann", 9).blocking().remaining, 1);
/// assert!(!emails.look("ann").blocking().refused);
/// assert!(!emails.check("ann").blocking().refused);
///
/// let eleventh = emails.check("ann").blocking();
/// assert!(eleventh.refused);
/// assert!(eleventh.wait().is_some_and(|wait| wait.as_secs() <= 60));
/// # Ok::<(), tollgate_limiter::StartError>(())
/// ```
#[derive(Clone)]
pub struct RuleHandle {
    limiter: Limiter,
    name: Arc<str>,
    /// Read with no atomic operation, for as long as there has been no reload.
    first: ResolvedRule,
    latest: Arc<ArcSwap<ResolvedRule>>,
}

impl Limiter {
    /// One rule's limits, to check directly. A rule with `concurrency`, `distinct` or
    /// `key = "global"` is an error.
    pub fn rule(&self, name: &str) -> Result<RuleHandle, RuleError> {
        let first = ResolvedRule::new(self.engine(), name);
        first.check_enforceable(name)?;
        let latest = Arc::new(ArcSwap::from_pointee(first.clone()));
        Ok(RuleHandle { limiter: self.clone(), name: name.into(), first, latest })
    }
}

impl RuleHandle {
    /// Fixed windows at these rates, in memory. It starts a [`Limiter`] of its own, with its
    /// thread, so make it once and clone it.
    pub fn from_rates(rates: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, StartError> {
        const NAME: &str = "rates";
        let quoted = |rate: &str| rate.parse().map(|rate: Rate| format!("'{rate}'"));
        let rates: Result<Vec<_>, _> =
            rates.into_iter().map(|rate| quoted(rate.as_ref())).collect();
        let rates = rates.map_err(|why| PolicyError::new(NAME, &why.to_string()))?.join(", ");
        let text = format!("[[rule]]\nname = '{NAME}'\nlimit = [{rates}]");
        let policy =
            Policy::parse(NAME, &text, &()).map_err(|why| PolicyError::new(NAME, &why.message))?;
        Ok(Limiter::builder(policy).build()?.rule(NAME).expect("a plain rule"))
    }

    /// Charges the rule's cost to all its limits, or to none if one refuses.
    #[inline]
    pub fn check<'a>(&self, subject: impl Into<Subject<'a>>) -> Checking {
        self.decide(subject.into(), Charge { cost: None, spends: true })
    }

    /// Charges `cost` in place of the rule's. A cost that no wait would make room for is refused
    /// with no [`wait`](crate::Standing::wait).
    #[inline]
    pub fn spend<'a>(&self, subject: impl Into<Subject<'a>>, cost: u32) -> Checking {
        self.decide(subject.into(), Charge { cost: Some(cost), spends: cost > 0 })
    }

    /// What [`check`](Self::check) would answer now. It spends nothing, earns no strike and
    /// restarts no lockout.
    pub fn look<'a>(&self, subject: impl Into<Subject<'a>>) -> Checking {
        self.decide(subject.into(), Charge { cost: None, spends: false })
    }

    #[inline(always)]
    fn decide(&self, subject: Subject, charge: Charge) -> Checking {
        let latest = self.first.is_replaced().then(|| self.latest());
        latest.as_ref().map_or(&self.first, |latest| latest).decide(subject, charge)
    }

    #[inline(never)]
    fn latest(&self) -> Guard<Arc<ResolvedRule>> {
        let latest = self.latest.load();
        if !latest.is_replaced() {
            return latest;
        }
        let resolved = ResolvedRule::new(self.limiter.engine(), &self.name);
        if let Err(why) = resolved.check_enforceable(&self.name) {
            tracing::error!("since the reload, direct checks are not fully enforced: {why}");
        }
        self.latest.store(Arc::new(resolved));
        self.latest.load()
    }
}
