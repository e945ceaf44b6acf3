use proptest::prelude::*;
use tollgate_core::{
    algorithms::Rate,
    config::Size,
    time::{DAY, HOUR, MINUTE, Period, SECOND},
};

use crate::support::seeded;

#[test]
fn rates_read_as_people_type_them() {
    for (text, amount, window) in [
        ("5/min", 5, MINUTE),
        ("5/m", 5, MINUTE),
        ("5 per minute", 5, MINUTE),
        (" 5 / Minute ", 5, MINUTE),
        ("5 requests per second", 5, SECOND),
        ("1 request per day", 1, DAY),
        ("10r/s", 10, SECOND),
        ("100 req/hr", 100, HOUR),
        ("20/10 min", 20, 10 * MINUTE),
        ("20/10\u{a0}min", 20, 10 * MINUTE),
        ("1/24H", 1, DAY),
        ("10_000/h", 10_000, HOUR),
        ("10\u{202f}000/h", 10_000, HOUR),
        ("3/1h30m", 3, 90 * MINUTE),
        ("2/week", 2, 7 * DAY),
        ("1/250ms", 1, 250),
    ] {
        assert_eq!(text.parse(), Ok(Rate { amount, window }), "{text}");
    }
}

#[test]
fn a_doubtful_rate_is_an_error_that_says_why() {
    for (text, cause) in [
        ("", "not a rate"),
        ("5", "not a rate"),
        ("5/", "not a rate"),
        ("/min", "not a rate"),
        ("-5/min", "not a rate"),
        ("1.5/s", "not a rate"),
        ("1,000/h", "not a rate"),
        ("10k/h", "not a rate"),
        ("0/min", "admits nobody"),
        ("1000000001/h", "too large"),
        ("5/60", "not a length of time"),
        ("5/month", "not a length of time"),
        ("5/1.5h", "not a length of time"),
        ("5/1h30", "not a length of time"),
        ("5/min/h", "not a length of time"),
        ("5/0s", "more than zero"),
        ("5/9999999999999999d", "ten years"),
    ] {
        let why = text.parse::<Rate>().expect_err(text);
        assert!(why.to_string().contains(cause), "{text}: {why}");
    }
}

#[test]
fn periods_print_in_their_largest_whole_unit() {
    for (text, printed) in [
        ("90 seconds", "90s"),
        ("120s", "2min"),
        ("hour", "1h"),
        ("1w", "7d"),
        ("1s 5ms", "1005ms"),
    ] {
        assert_eq!(text.parse::<Period>().unwrap().to_string(), printed);
    }
}

#[test]
fn sizes_tell_decimal_units_from_binary_ones() {
    for (text, bytes) in
        [("256 MiB", 256 << 20), ("64kib", 64 << 10), ("1 MB", 1_000_000), ("1.5GiB", 3 << 29)]
    {
        assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
    }
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn a_printed_rate_reads_back(
        amount in 1..=Rate::MAX_AMOUNT,
        count in 1..200u64,
        unit in prop::sample::select(vec![1, SECOND, MINUTE, HOUR, DAY]),
    ) {
        let rate = Rate { amount, window: count * unit };
        prop_assert_eq!(rate.to_string().parse(), Ok(rate));
    }

    #[test]
    fn no_text_gives_an_empty_rate(text in "[0-9_ é]{0,4}(/|per)([0-9 é]{0,21}[smhdw]){0,2}") {
        prop_assert!(text.parse::<Rate>().ok().is_none_or(|rate| rate.amount > 0 && rate.window > 0));
    }
}

#[test]
fn an_invalid_value_has_its_cause_apart_from_its_help() {
    let error = "0/min".parse::<Rate>().unwrap_err();
    let (cause, help) = ("`0/min` admits nobody", "a limit must be at least 1");
    assert_eq!((error.cause(), error.help()), (cause, Some(help)));
    assert_eq!(error.to_string(), format!("{cause}\n{help}"));
}
