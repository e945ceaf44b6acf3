//! Any request under each framework: no spelling is cheaper than the plain one.
#![no_main]

use std::sync::LazyLock;

use tollgate_core::{OwnedRequest, Policy, Request, rules::RuleMatch};
use tollgate_fuzz::{NOW, encoded, match_rules, policy, post, request, within};

/// Every rule continues, so that one more interpretation can only add to a rule match.
const RULES: &str = "rule = [
    { name = 'login', match = 'POST /login', key = ['ip', 'body.user.name'], limit = '5/min', continue = true },
    { name = 'item', match = 'GET|DELETE /items/{id}', key = 'path.id', limit = '5/min', continue = true },
    { name = 'files', match = 'PUT /files/*', key = ['query.q', 'header.x-id'], limit = '5/min', continue = true },
    { name = 'script', match = '/xmlrpc.php', host = '*.example.org', limit = '5/min', continue = true },
    { name = 'all', limit = '500/min' },
]";

static POLICIES: LazyLock<[Policy; 3]> = LazyLock::new(|| {
    ["generic", "spring", "wordpress"]
        .map(|framework| policy(&format!("api.framework = '{framework}'\n{RULES}")))
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(sent) = request(bytes) else { return };
    for policy in &*POLICIES {
        let result =
            within((1 << 20) + 1024 * bytes.len(), || match_rules(policy, &sent.request()));
        let Ok(whole) = result else { continue };
        assert!(!whole.checks.is_empty(), "it passes uncounted");
        policy.explain(&sent.request(), None, Ok(whole.clone()), NOW);
        asks_for_the_body_that_matters(policy, &sent.request(), &whole);

        let mut overriding = sent.clone();
        overriding.add_header("x-http-method-override", "DELETE").unwrap();
        let is_preflight = whole.checks[0].rule >= policy.own_rules().len();
        for respelt in [with_letters_encoded(&sent), (!is_preflight).then_some(overriding)] {
            if let Some(Ok(dearer)) = respelt.map(|other| match_rules(policy, &other.request())) {
                assert_covers(&dearer, &whole, 1);
            }
        }
    }
    a_batch_costs_as_much_as_its_entries(&POLICIES[2], &sent);
});

fn assert_covers(dearer: &RuleMatch, plain: &RuleMatch, times: u32) {
    for check in &plain.checks {
        let same = dearer.checks.iter().find(|other| other.has_same_counter(check));
        assert!(same.is_some_and(|same| same.cost >= times * check.cost), "escaped: {check:?}");
    }
}

/// A front end that streams the body past unread must count as one that has seen it all.
fn asks_for_the_body_that_matters(policy: &Policy, request: &Request, whole: &RuleMatch) {
    let head = Request { body: &[], ..*request };
    let Ok(body_use) = policy.body_use(&head, &whole.client) else { return };
    if body_use.needed.is_none()
        && let Ok(unread) = match_rules(policy, &head)
    {
        assert_covers(&unread, whole, 1);
    }
}

fn with_letters_encoded(sent: &OwnedRequest) -> Option<OwnedRequest> {
    let (path, mut target) = (sent.uri.path(), String::new());
    for (at, letter) in path.char_indices() {
        let is_in_escape = path.as_bytes()[at.saturating_sub(2)..at].contains(&b'%');
        if letter.is_ascii_alphabetic() && !is_in_escape {
            target += &format!("%{:02x}", u32::from(letter));
        } else {
            target.push(letter);
        }
    }
    let mut parts = sent.uri.clone().into_parts();
    let query = sent.uri.query().unwrap_or_default();
    parts.path_and_query = Some(format!("{target}?{query}").parse().ok()?);
    Some(OwnedRequest { uri: http::Uri::from_parts(parts).ok()?, ..sent.clone() })
}

fn a_batch_costs_as_much_as_its_entries(wordpress: &Policy, sent: &OwnedRequest) {
    let (method, route) = (sent.method.as_str(), sent.uri.path());
    let encoded_route = encoded(route.as_bytes());
    let Ok(alone) = OwnedRequest::new(method, &format!("/?rest_route={encoded_route}")) else {
        return;
    };
    let Ok(alone) = match_rules(wordpress, &alone.request()) else { return };

    let entry = serde_json::json!({ "method": method, "path": route });
    let json = serde_json::json!({ "requests": [entry, entry] }).to_string();
    let method = encoded(method.as_bytes());
    let form = [0, 1]
        .map(|at| format!("requests[{at}][method]={method}&requests[{at}][path]={encoded_route}"));
    for (kind, body) in [("json", json), ("x-www-form-urlencoded", form.join("&"))] {
        let batch = post("/wp-json/batch/v1", &format!("application/{kind}"), body);
        if let Ok(batch) = match_rules(wordpress, &batch.request()) {
            assert_covers(&batch, &alone, 2);
        }
    }
}
