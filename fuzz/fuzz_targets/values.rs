//! The values that people type: each prints as text that reads back the same.
#![no_main]

// The program has no library to link to.
#[path = "../../crates/tollgate/src/config/endpoints.rs"]
mod endpoints;

use std::{fmt, str::FromStr};

use endpoints::{Listen, Upstream};
use tollgate_core::{
    InvalidValue, OwnedRequest, Policy,
    algorithms::Rate,
    config::{Size, StoreUrl},
    identity::{Network, Ranges},
    rules::{HostPattern, KeyPart, Pattern, Statuses},
    time::{DAY, Period},
};
use tollgate_fuzz::{assert_is_text, match_rules, within};

libfuzzer_sys::fuzz_target!(|text: &str| {
    within((1 << 20) + 512 * text.len(), || {
        if let Some(Period(time)) = round_trip(text) {
            assert!((1..=3660 * DAY).contains(&time));
        }
        if let Some(rate) = round_trip::<Rate>(text) {
            assert!((1..=Rate::MAX_AMOUNT).contains(&rate.amount) && rate.window > 0);
            assert_eq!(text.to_ascii_uppercase().parse(), Ok(rate));
        }
        round_trip::<HostPattern>(text);
        round_trip::<KeyPart>(text);
        prints_steadily::<Statuses>(text);
        prints_steadily::<Listen>(text);
        prints_steadily::<Upstream>(text);
        _ = (text.parse::<Size>(), text.parse::<StoreUrl>().map(|url| url.to_string()));
        ranges(text);
        pattern(text);
    });
});

fn round_trip<T>(text: &str) -> Option<T>
where
    T: FromStr<Err = InvalidValue> + fmt::Display + fmt::Debug + PartialEq,
{
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().as_ref(), Ok(&value));
    Some(value)
}

fn prints_steadily<T: FromStr<Err = InvalidValue> + fmt::Display>(text: &str) -> Option<String> {
    let printed = text.parse::<T>().ok()?.to_string();
    assert_eq!(printed.parse().map(|again: T| again.to_string()).as_ref(), Ok(&printed));
    Some(printed)
}

fn ranges(text: &str) {
    let Ok(ranges) = text.parse::<Ranges>() else { return };
    for Network(network) in text.lines().filter_map(|line| line.parse().ok()) {
        let ends = [network.network(), network.broadcast()];
        // A mapped address is looked up as IPv4.
        assert!(ends.iter().all(|end| ranges.contains(*end) || end.to_canonical() != *end));
        assert!(ranges.networks().any(|Network(merged)| merged.contains(&network)));
    }
}

/// A rule that is accepted is reached by the path that it was written with.
fn pattern(text: &str) {
    let Some(printed) = prints_steadily::<Pattern>(text) else { return };
    assert_is_text(&printed);
    let Some(path) = text.find('/').map(|start| &text[start..]) else { return };
    if !path.contains("//*") {
        round_trip::<Pattern>(text);
    }
    let quoted = serde_json::to_string(path).unwrap();
    let file = format!("[[rule]]\nname = 'a'\nlimit = '1/s'\nmatch = {quoted}");
    if let Ok(policy) = Policy::parse("fuzz.toml", &file, &())
        && let Ok(request) = OwnedRequest::new("GET", path)
        && let Ok(matched) = match_rules(&policy, &request.request())
    {
        assert_eq!(matched.checks.len(), 1, "{path:?} does not match itself");
    }
}
