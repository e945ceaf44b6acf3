//! `/v1/policy`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{Extension, Json};
use http::Method;
use schemars::JsonSchema;
use serde::Serialize;
use tollgate_core::{
    algorithms::Rate,
    rules::Mode,
    watch::{Measure, Watch},
};
use tollgate_limiter::{Engine, RuleOutcome};

use super::{blocking::blocking, route::Route};
use crate::{
    admin::{
        status::Status,
        wire::{Rfc3339, rfc_3339, schemas::ModeSchema},
    },
    text::strings,
};

pub fn routes() -> Vec<Route> {
    vec![
        Route::new("showPolicy", Method::GET, "/v1/policy", show)
            .summary("Read the policy in force, with this instance's counts")
            .success("The policy."),
    ]
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Policy")]
struct PolicyView {
    file: String,
    #[schemars(with = "ModeSchema")]
    mode: Mode,
    loaded_at: Rfc3339,
    last_reload: Option<LastReload>,
    warnings: Vec<String>,
    /// The rates that the origin has set, by tier.
    site_tiers: BTreeMap<String, Rate>,
    rules: Vec<RuleView>,
    watches: Vec<WatchView>,
}

#[derive(Serialize, JsonSchema)]
struct LastReload {
    at: Rfc3339,
    ok: bool,
    error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Rule")]
struct RuleView {
    name: String,
    r#match: Vec<String>,
    hosts: Vec<String>,
    when: Option<&'static str>,
    key: Vec<String>,
    limits: Vec<TierRate>,
    options: Vec<String>,
    #[schemars(with = "ModeSchema")]
    mode: Mode,
    exempt: bool,
    built_in: bool,
    counts: RuleCounts,
}

#[derive(Serialize, JsonSchema)]
struct TierRate {
    tier: String,
    rate: String,
}

#[derive(Serialize, JsonSchema)]
struct RuleCounts {
    allowed: u64,
    refused: u64,
    shadow_refused: u64,
    /// Requests within this rule's limits that another rule refused.
    refused_elsewhere: u64,
    exempt: u64,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Watch")]
struct WatchView {
    name: String,
    kind: Option<WatchKindName>,
    r#match: Vec<String>,
    suspends: bool,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(inline)]
enum WatchKindName {
    Volume,
    Walk,
    Sensitive,
}

async fn show(Extension(status): Extension<Arc<Status>>) -> Json<PolicyView> {
    blocking(move || {
        let (engine, reloads) = (status.limiter.engine(), status.reloads.lock().clone());
        let (policy, error) = (engine.policy(), reloads.error);
        let last_reload = |at| LastReload { at: rfc_3339(at), ok: error.is_none(), error };
        Json(PolicyView {
            file: status.policy_file.clone(),
            mode: policy.mode(),
            loaded_at: rfc_3339(reloads.loaded_at),
            last_reload: reloads.last_reload.map(last_reload),
            warnings: strings(
                policy.warnings().iter().chain(&status.config.borrow().left_to_proxy),
            ),
            site_tiers: status.limiter.quotas().site_tiers(),
            rules: (0..policy.rules().len()).map(|index| rule(&engine, index)).collect(),
            watches: policy.watches().all().iter().map(watch).collect(),
        })
    })
    .await
}

fn rule(engine: &Engine, index: usize) -> RuleView {
    let rule = &engine.policy().rules()[index];
    let rates = rule.tiers.iter().zip(rule.limits.iter().map(|limit| limit.rate().to_string()));
    let cap = rule.concurrency.iter().map(|cap| (&cap.tier, format!("{} at once", cap.most())));
    let count = |outcome| engine.stats(index).count(outcome);
    RuleView {
        name: rule.name.clone(),
        r#match: strings(&rule.patterns),
        hosts: strings(&rule.hosts),
        when: rule.when.map(|when| when.as_str()),
        key: strings(&rule.key),
        limits: rates
            .chain(cap)
            .map(|(tier, rate)| TierRate { tier: tier.clone(), rate })
            .collect(),
        options: rule.options(),
        mode: rule.mode,
        exempt: rule.is_exempt(),
        built_in: index >= engine.policy().own_rules().len(),
        counts: RuleCounts {
            allowed: count(RuleOutcome::Allowed),
            refused: count(RuleOutcome::Refused),
            shadow_refused: count(RuleOutcome::ShadowRefused),
            refused_elsewhere: count(RuleOutcome::RefusedElsewhere),
            exempt: count(RuleOutcome::Exempt),
        },
    }
}

fn watch(watch: &Watch) -> WatchView {
    let kind = watch.metrics.first().map(|metric| match metric.measure {
        Measure::Requests { .. } => WatchKindName::Volume,
        Measure::Ids | Measure::Pages { .. } => WatchKindName::Walk,
        Measure::ReadsAfterLogin { .. } => WatchKindName::Sensitive,
    });
    let r#match = strings(&watch.patterns);
    WatchView { name: watch.name.clone(), kind, r#match, suspends: watch.suspends }
}
