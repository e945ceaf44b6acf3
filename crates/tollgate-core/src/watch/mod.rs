//! Signs of abuse in an account's traffic: what to look for, and what a request shows of it.

mod fingerprint;
mod login;
mod reasons;
mod sample;
mod sighting;

use self::fingerprint::Fingerprint;
pub use self::{sample::sample, sighting::Sighting};
use crate::{
    algorithms::Rate,
    routing::{Pattern, Router},
    text::Secret,
    time::Millis,
};

#[derive(Clone, Debug, Default)]
pub struct Watches {
    all: Vec<Watch>,
    router: Router,
}

#[derive(Clone, Debug)]
pub struct Watch {
    pub name: String,
    pub patterns: Vec<Pattern>,
    /// A walk has two, and the other kinds one. Passing any of them opens a case.
    pub gauges: Vec<Gauge>,
    /// Accounts that it leaves alone.
    pub except: Vec<String>,
    /// False unless the policy is enforced.
    pub suspends: bool,
    pub webhook: Option<Webhook>,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub url: Secret,
    pub signing_key: Option<Secret>,
}

/// One number that a watch keeps for each account.
#[derive(Clone, Debug)]
pub struct Gauge {
    /// The same on every instance and after a reload, as long as it counts the same thing.
    pub id: u64,
    pub measure: Measure,
    /// The most that opens no case. For [`Measure::Requests`], whatever the account declared.
    pub threshold: Rate,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    Requests { factor: f64, default_peak: u32 },
    Ids,
    Pages { parameters: Vec<String> },
    ReadsAfterLogin { soon: Millis },
}

impl Watches {
    pub(crate) fn new(all: Vec<Watch>) -> Self {
        let router = Router::new(all.iter().map(|watch| (&[][..], &watch.patterns[..])));
        Self { all, router }
    }

    pub fn all(&self) -> &[Watch] {
        &self.all
    }

    pub fn named(&self, name: &str) -> Option<&Watch> {
        self.all.iter().find(|watch| watch.name == name)
    }

    pub fn gauge(&self, id: u64) -> Option<&Gauge> {
        self.gauges().find(|gauge| gauge.id == id)
    }

    /// Whether it matters when a credential was first seen.
    pub fn follows_logins(&self) -> bool {
        self.gauges().any(|gauge| matches!(gauge.measure, Measure::ReadsAfterLogin { .. }))
    }

    fn gauges(&self) -> impl Iterator<Item = &Gauge> {
        self.all.iter().flat_map(|watch| &watch.gauges)
    }
}

impl Gauge {
    pub(crate) fn new(watch: &str, measure: Measure, threshold: Rate) -> Self {
        let mut id = Fingerprint::default();
        id.add(watch.as_bytes());
        id.add(measure.name().as_bytes());
        Self { id: id.finish().unwrap_or_default(), measure, threshold }
    }
}

impl Measure {
    /// Whether reading the same thing again is free.
    pub fn counts_distinct(&self) -> bool {
        matches!(self, Self::Ids | Self::Pages { .. })
    }

    /// Its name among a case's counts.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Requests { .. } => "requests",
            Self::Ids => "ids",
            Self::Pages { .. } => "pages",
            Self::ReadsAfterLogin { .. } => "reads",
        }
    }
}
