//! The `[[test]]` tables as they are written. `docs/testing.md` is the reference for these keys.

use std::{collections::BTreeMap, fmt, num::NonZeroU32};

use serde::Deserialize;
use toml::Spanned;

use crate::{config::List, rules::Statuses, time::Period};

#[derive(Debug, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
#[serde(deny_unknown_fields)]
pub(in crate::config) struct Test {
    /// What the scenario shows.
    pub name: Spanned<String>,
    /// Profiles to lay over the policy, in order.
    pub profile: Option<Spanned<List<String>>>,
    /// What happens, in order.
    pub steps: Vec<Spanned<Step>>,
}

/// One step of a scenario.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// The time that passes before anything is sent.
    pub wait: Option<Period>,
    /// A method and a path or URL, such as `POST /login`. `{n}` is the request's number.
    pub(in crate::config) send: Option<Spanned<String>>,
    /// How many requests to send, 1 when unset.
    pub(in crate::config) times: Option<NonZeroU32>,
    /// The time between two requests.
    pub every: Option<Period>,
    /// The origin answers none of the requests before the last is sent.
    #[serde(default)]
    pub together: bool,
    /// The other end of the connection: an address, or `unix`.
    pub(in crate::config) from: Option<Spanned<String>>,
    /// Take the requests for this user's, with no credential.
    pub(in crate::config) user: Option<Spanned<String>>,
    /// The request's headers, by name.
    pub(in crate::config) headers: Option<Spanned<BTreeMap<String, String>>>,
    /// The request's body, as JSON or a form.
    pub(in crate::config) body: Option<Spanned<String>>,
    /// The status that the origin answers with, 200 when unset.
    pub(in crate::config) origin: Option<Spanned<u16>>,
    /// What must be true after the step.
    pub expect: Option<Spanned<Expect>>,
}

/// Leaves out the request, which may hold credentials.
impl fmt::Debug for Step {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Step")
            .field("wait", &self.wait)
            .field("times", &self.times)
            .field("expect", &self.expect)
            .finish_non_exhaustive()
    }
}

/// What a step expects.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", macro_rules_attribute::derive(crate::Schema!))]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// How many of the step's requests get the origin's response.
    pub passed: Option<u32>,
    /// How many of them do not.
    pub refused: Option<u32>,
    /// The last response's status, such as 429 or `2xx`.
    pub status: Option<Statuses>,
    /// The limit that the last response tells of.
    pub tier: Option<Spanned<String>>,
    /// What is left of that limit.
    pub remaining: Option<u32>,
    /// The last response's `Retry-After`, in seconds.
    pub retry_after: Option<u64>,
    /// Headers of the last response, by name. An empty value is a header that is absent.
    pub headers: BTreeMap<String, String>,
    /// Text that the last response's body holds.
    pub body: List<String>,
    /// Whether the last request's client is banned.
    pub banned: Option<bool>,
    /// All the watches that have opened a case; an empty list for none.
    pub case: Option<Spanned<List<String>>>,
}
