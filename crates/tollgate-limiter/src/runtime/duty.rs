//! What a policy can ask for that the library does not do by itself.

use std::fmt;

use tollgate_core::Policy;

/// Work that the `tollgate` program does around the limiter. A policy that asks for any is refused,
/// unless the application [takes it on](crate::Builder::taking_on).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Duty {
    /// `auth.jwt.jwks_url`: fetch the keys, and give them to [`KeySet::replace`](crate::KeySet::replace).
    FetchKeys,
    /// `[mail]`: write to the [suspended accounts](crate::Limiter::suspended_accounts).
    SendMail,
    /// `watch.webhook`: tell of the [cases that open](crate::Limiter::opened_cases), and of
    /// those [left unposted](crate::Limiter::unposted_cases).
    CallWebhooks,
    /// `ban.log`: write the file that Fail2ban reads.
    WriteBanLog,
    /// `[ban.nftables]`: follow the [bans](crate::Limiter::ban_changes) in the firewall.
    UpdateNftables,
    /// `[ban.cloudflare]`: follow the [bans](crate::Limiter::ban_changes) in a Cloudflare list.
    UpdateCloudflare,
}

impl Duty {
    /// Every duty.
    pub const ALL: &[Self] = &[
        Self::FetchKeys,
        Self::SendMail,
        Self::CallWebhooks,
        Self::WriteBanLog,
        Self::UpdateNftables,
        Self::UpdateCloudflare,
    ];

    fn is_asked_by(self, policy: &Policy) -> bool {
        match self {
            Self::FetchKeys => policy.auth().jwt.as_ref().is_some_and(|jwt| jwt.jwks_url.is_some()),
            Self::SendMail => policy.sends_mail(),
            Self::CallWebhooks => {
                policy.watches().all().iter().any(|watch| watch.webhook.is_some())
            }
            Self::WriteBanLog => policy.ban().has_log(),
            Self::UpdateNftables => policy.ban().has_nftables(),
            Self::UpdateCloudflare => policy.ban().has_cloudflare(),
        }
    }
}

/// The setting that asks for it.
impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::FetchKeys => "auth.jwt.jwks_url",
            Self::SendMail => "[mail]",
            Self::CallWebhooks => "watch.webhook",
            Self::WriteBanLog => "ban.log",
            Self::UpdateNftables => "[ban.nftables]",
            Self::UpdateCloudflare => "[ban.cloudflare]",
        })
    }
}

/// Fails with the first duty that the policy asks for and nobody has taken on.
pub(crate) fn check(policy: &Policy, taken_on: &[Duty]) -> Result<(), Duty> {
    let unmet = Duty::ALL.iter().find(|duty| duty.is_asked_by(policy) && !taken_on.contains(duty));
    unmet.map_or(Ok(()), |duty| Err(*duty))
}
