//! `/v1/policy` and `/v1/explain`.

use std::{collections::BTreeMap, sync::Arc};

use axum::{
    Extension, Json,
    extract::{State, rejection::JsonRejection},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tollgate_core::{
    OwnedRequest,
    watch::{Measure, Watch},
};
use tollgate_limiter::{Engine, Explained, Limiter, RuleOutcome};

use super::blocking;
use crate::{
    admin::{Problem, Status, wire::rfc_3339},
    text::strings,
};

pub async fn show(Extension(status): Extension<Arc<Status>>) -> Json<Value> {
    blocking(move || {
        let (engine, loading) = (status.limiter.engine(), status.loading.lock().clone());
        let policy = engine.policy();
        let reload =
            |at| json!({ "at": rfc_3339(at), "ok": loading.error.is_none(), "error": loading.error });
        Json(json!({
            "file": status.policy_file,
            "mode": policy.mode(),
            "loaded_at": rfc_3339(loading.loaded_at),
            "last_reload": loading.last_reload.map(reload),
            "warnings": strings(policy.warnings()),
            "site_tiers": status.limiter.site_tiers(),
            "rules": Value::from_iter((0..policy.rules().len()).map(|index| rule(&engine, index))),
            "watches": Value::from_iter(policy.watches().all().iter().map(watch)),
        }))
    })
    .await
}

fn rule(engine: &Engine, index: usize) -> Value {
    let rule = &engine.policy().rules()[index];
    let rates = rule.tiers.iter().zip(rule.limits.iter().map(|limit| limit.rate().to_string()));
    let cap = rule.concurrency.iter().map(|cap| (&cap.tier, format!("{} at once", cap.most())));
    let limits = rates.chain(cap).map(|(tier, rate)| json!({ "tier": tier, "rate": rate }));
    let counts =
        RuleOutcome::ALL.map(|outcome| (outcome.as_str(), engine.stats(index).count(outcome)));
    json!({
        "name": rule.name,
        "match": strings(&rule.patterns),
        "hosts": strings(&rule.hosts),
        "when": rule.when,
        "key": strings(&rule.key),
        "limits": Value::from_iter(limits),
        "options": rule.options(),
        "mode": rule.mode,
        "exempt": rule.is_exempt(),
        "built_in": index >= engine.policy().own_rules().len(),
        "counts": BTreeMap::from(counts),
    })
}

fn watch(watch: &Watch) -> Value {
    let kind = watch.gauges.first().map(|gauge| match gauge.measure {
        Measure::Requests { .. } => "volume",
        Measure::Ids | Measure::Pages { .. } => "walk",
        Measure::ReadsAfterLogin { .. } => "sensitive",
    });
    let patterns = strings(&watch.patterns);
    json!({ "name": watch.name, "kind": kind, "match": patterns, "suspends": watch.suspends })
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    method: String,
    target: String,
    #[serde(default)]
    headers: Vec<String>,
    peer: Option<String>,
    user: Option<String>,
    body: Option<String>,
}

impl Question {
    fn request(&self) -> Result<OwnedRequest, String> {
        let mut request = OwnedRequest::new(&self.method, &self.target)?;
        given(&self.peer).map_or(Ok(()), |peer| request.set_peer(peer))?;
        let mut lines = self.headers.iter().filter(|line| !line.trim().is_empty());
        lines.try_for_each(|line| request.add_header_line(line))?;
        given(&self.body).into_iter().for_each(|body| request.set_body(body));
        Ok(request)
    }
}

/// A form sends the fields that were left empty too.
fn given(field: &Option<String>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}

pub async fn explain(
    State(limiter): State<Limiter>,
    body: Result<Json<Question>, JsonRejection>,
) -> Result<Json<Explained>, Problem> {
    let Json(question) = body?;
    blocking(move || {
        let request = question.request().map_err(Problem::invalid)?;
        Ok(Json(limiter.engine().explain(&request.request(), given(&question.user))))
    })
    .await
}
