//! A `Content-Type` on the first line, then a body: the streaming guard, and `body.NAME` keys.
#![no_main]

use std::sync::LazyLock;

use tollgate_core::{
    OwnedRequest, Policy,
    normalize::{FORM_PREVIEW, FormGuard},
    rules::Key,
};
use tollgate_fuzz::{encoded, headers, match_rules, policy, post, split, within};

const FORM: &str = "application/x-www-form-urlencoded";

fn with_rule(framework: &str, settings: &str) -> Policy {
    policy(&format!(
        "api.framework = '{framework}'\n[[rule]]\nname = 'a'\nlimit = '1/s'\n{settings}"
    ))
}

static WORDPRESS: LazyLock<Policy> = LazyLock::new(|| with_rule("wordpress", ""));
static SPRING: LazyLock<Policy> = LazyLock::new(|| with_rule("spring", "match = 'DELETE /a'"));
static BY_FIELD: LazyLock<Policy> = LazyLock::new(|| with_rule("generic", "key = 'body.user.id'"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (content_type, body) = split(bytes, b"\n");
    let headers = headers(&[b"content-type:", content_type].concat());
    let sent = OwnedRequest { headers, ..post("/a", FORM, body) };

    let passes = passes_in_any_split(&WORDPRESS, &sent, &[]);
    // Spring's guard changes its mind at the end of the preview, which this puts in mid-body.
    let lead = [&b"a="[..], &vec![b'a'; FORM_PREVIEW.saturating_sub(body.len() / 2)], b"&"];
    passes_in_any_split(&SPRING, &sent, &lead.concat());
    let is_form = content_type == FORM.as_bytes();
    if is_form {
        let routes = form_urlencoded::parse(body)
            .any(|(name, value)| name == "rest_route" && !value.is_empty());
        assert!(!(passes && routes), "a plain `rest_route` went unseen");
    }
    fields_count_as_a_library_reads_them(&sent, is_form);
});

fn guard(policy: &Policy, sent: &OwnedRequest) -> Option<Box<FormGuard>> {
    let client = policy.clients().identify(sent.peer, &sent.headers);
    policy.body_use(&sent.request(), &client).ok()?.guard
}

fn passes_in_any_split(policy: &Policy, sent: &OwnedRequest, lead: &[u8]) -> bool {
    let body = &sent.body[..];
    let passes = |size: usize| {
        let Some(mut guard) = guard(policy, sent) else { return true };
        [lead].into_iter().chain(body.chunks(size)).all(|piece| guard.check(piece).is_ok())
    };
    let whole = passes(usize::MAX);
    for size in [1, 2 + body.len() % 61] {
        assert_eq!(passes(size), whole, "in pieces of {size}");
    }
    if let Some(mut guard) = guard(policy, sent) {
        within(32 << 10, || body.chunks(64).all(|piece| guard.check(piece).is_ok()));
    }
    whole
}

fn keys(sent: &OwnedRequest) -> Option<Vec<Key>> {
    let matched =
        within((1 << 20) + 64 * sent.body.len(), || match_rules(&BY_FIELD, &sent.request()))
            .ok()?;
    Some(matched.checks.into_iter().map(|check| check.key).collect())
}

fn fields_count_as_a_library_reads_them(sent: &OwnedRequest, is_form: bool) {
    let Some(counted) = keys(sent) else { return };
    let mut values = Vec::new();
    if let Ok(json) = serde_json::from_slice::<serde_json::Value>(&sent.body) {
        values.extend(json["user"]["id"].as_str().map(str::to_owned));
    }
    if is_form {
        let pairs = form_urlencoded::parse(&sent.body);
        let named = pairs.filter(|(name, _)| name == "user.id" || name == "user[id]");
        // The library replaces what is not UTF-8.
        values.extend(
            named
                .map(|(_, value)| value.into())
                .filter(|value: &String| !value.contains('\u{fffd}')),
        );
    }
    for value in values {
        let plain =
            |value: &str| post("/a", FORM, format!("user.id={}", encoded(value.as_bytes())));
        let key = keys(&plain(&value)).expect("a plain form");
        assert!(counted.contains(&key[0]), "{value:?} was not counted");
        let respelt = format!(" {} ", value.to_ascii_uppercase());
        assert_eq!(keys(&plain(&respelt)), Some(key), "{value:?} has a second counter");
    }
}
