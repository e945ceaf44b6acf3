//! Who a request is from, when the application knows better than the policy.

use tollgate_core::{Policy, algorithms::Rate, identity::UserId};

/// A user whose credential the application has verified.
///
/// ```
/// # use tollgate_limiter::Caller;
/// let caller = Caller::user("42").with_tier("read_min", "1000/min".parse()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Caller {
    pub(crate) user: UserId,
    tiers: Vec<(String, Rate)>,
}

impl Caller {
    /// The id is the one that accounts, suspensions and `key = "user"` go by.
    pub fn user(id: impl Into<UserId>) -> Self {
        Self { user: id.into(), tiers: Vec::new() }
    }

    /// Gives this user another rate for a tier of a rule that counts by user. The tier keeps its
    /// window, to which the rate is scaled. A rate set on the account by an operator outranks it.
    /// The first tier that no such rule has is logged as an error.
    #[must_use]
    pub fn with_tier(mut self, tier: impl Into<String>, rate: Rate) -> Self {
        self.tiers.push((tier.into(), Rate { window: rate.window.max(1), ..rate }));
        self
    }

    /// A tier that would change nothing under this policy.
    pub(crate) fn unknown_tier(&self, policy: &Policy) -> Option<&str> {
        let is_known = |name: &str| {
            policy.tiers().any(|(rule, tier, _)| tier == name && rule.is_per_account())
        };
        self.tiers.iter().map(|(name, _)| &name[..]).find(|name| !is_known(name))
    }

    pub(crate) fn has_tiers(&self) -> bool {
        !self.tiers.is_empty()
    }

    pub(crate) fn rate(&self, tier: &str) -> Option<Rate> {
        self.tiers.iter().rfind(|(name, _)| name == tier).map(|(_, rate)| *rate)
    }
}
