use crate::support::{ANY_RULE, World, error, policy};

#[track_caller]
fn assert_error(text: &str, place: (usize, usize), words: &str) {
    let error = error(text);
    assert_eq!(error.line.zip(error.column), Some(place), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn a_mistake_in_a_rule_has_its_place_and_a_suggestion() {
    for (line, column, words) in [
        ("algoritm = 'fixed'", 1, "did you mean `algorithm`?"),
        ("algorithm = 'token_bucket'", 13, "did you mean `token-bucket`?"),
        ("algorithm = 'gcra'", 13, "fixed, sliding, token-bucket, lockout"),
        ("when = 'authed'", 8, "authenticated"),
        ("match = 'PSOT /a'", 9, "did you mean `POST`?"),
        ("match = ['/é', 'login']", 16, "no method or path"),
        ("match = []", 9, "leave it out"),
        ("key = 'users'", 7, "did you mean `user`?"),
        ("key = 'path.id'", 7, "needs a {id} segment"),
        ("host = 'https://a.example'", 8, "no scheme or port"),
        ("burst = 3", 9, "token-bucket"),
        ("cost = 6", 8, "no request can pay"),
        ("cost = 0", 8, "expected a whole number from 1 to 4294967295"),
        ("continue = 'yes'", 12, "expected true or false, not text in quotes"),
        ("limit = '6/min'", 1, "duplicate key"),
    ] {
        assert_error(&format!("{ANY_RULE}{line}\n"), (4, column), words);
    }
}

#[test]
fn a_mistake_in_a_setting_has_its_place_and_a_suggestion() {
    for (lines, place, words) in [
        ("[client]", (1, 2), "did you mean `clients`?"),
        ("proxy = 8080", (1, 9), "expected a table, not a number"),
        ("[profiles.dev]", (1, 2), "did you mean `profile`?"),
        ("mode = 'shadwo'", (1, 8), "did you mean `shadow`?"),
        ("[clients]\nallow = ['10.0.0.0/33']", (2, 10), "not an address or range"),
        ("[clients]\nipv6_prefix = 8", (2, 15), "between 16 and 128"),
        ("[store]\nmax_memory = '256'", (2, 14), "at least 64 KiB"),
        ("[response]\nmessage = '{retry-after}'", (2, 11), "did you mean `retry_after`?"),
        ("[response]\nheaders = ['x-ratelimit', 'x-ratelimit-epoch']", (2, 11), "keep one"),
        ("[auth.proxy]\nheader = 'x-user'", (2, 10), "trusted_proxies"),
    ] {
        assert_error(&format!("{lines}\n{ANY_RULE}"), place, words);
    }
}

#[test]
fn rules_need_a_name_of_their_own_and_usable_limits() {
    assert_error(&ANY_RULE.repeat(2), (5, 8), "already a rule named `all`");
    assert_error("[[rule]]\nname = 'a'", (2, 8), "has no limit");
    assert_error("[[rule]]\nname = 'a b'\nexempt = true", (2, 8), "cannot be a name");
    assert_error("[[rule]]\nname = 'a'\nlimit = ['5/min', '9/60s']", (3, 9), "same window");
    assert_error("[[rule]]\nname = 'a'\nlimit = []", (3, 9), "between 1 and 8");
    assert_error("[[rule]]\nlimit = '5/min'", (1, 1), "missing key `name`");
    assert!(error("# nothing yet\n").message.contains("no rule"));
}

#[test]
fn a_rule_in_single_brackets_is_told_to_double_them() {
    assert_error("[rule]\nname = 'a'\nlimit = '5/min'", (1, 1), "[[rule]]");
}

#[test]
fn a_byte_order_mark_and_crlf_move_nothing() {
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(policy(&windows(ANY_RULE)).rules()[0].limits, policy(ANY_RULE).rules()[0].limits);
    for text in [format!("mode = 'of'\n{ANY_RULE}"), format!("{ANY_RULE}cots = 2\n")] {
        assert_eq!(error(&windows(&text)), error(&text));
    }
}

#[test]
fn the_long_form_underlines_the_mistake() {
    let shown = format!("{:#}", error(&format!("{ANY_RULE}mode = 'shadwo'\n")));
    let expected = [
        "test.toml:4:8: unknown value `shadwo`",
        "    4 | mode = 'shadwo'",
        "      |        ^^^^^^^^",
        "  help: did you mean `shadow`?",
    ];
    assert_eq!(shown, expected.join("\n"));
}

#[test]
fn no_error_holds_a_secret() {
    let world = World { variables: vec![("KEY", "7355608")], ..World::default() };
    let leaks = |lines: &&str| {
        let error = world.parse(&format!("{lines}\n{ANY_RULE}")).expect_err(lines);
        format!("{error:#} {error:?}").contains("7355608")
    };
    let mistakes = [
        "[auth.jwt]\nsecret = 7355608",
        "[auth.jwt]\nsecret = \"7355608",
        "[auth.jwt]\nsecert = '7355608'",
        "[store]\npasword = '7355608'",
        "[auth.jwt]\nsecret = '7355608${'",
        "[auth.jwt]\nsecert = \"7355608\" # was \"${KEY}\"",
        "[auth.jwt]\nsecert = \"${KEY:-7355608}\"",
        "[auth.jwt]\npublic_key = '-----BEGIN PRIVATE KEY-----7355608'",
        "[auth]\njwt = '7355608'",
        "[auth]\njwt = '${KEY}'",
        "auth.jwt = '7355608'",
        "[auth.api_keys]\nkeys = '7355608'",
        "[auth.api_keys]\nkeys = '${KEY}'",
        "[auth.api_keys.keys]\nann = 7355608",
        "[auth.api_keys.keys]\nann = 'sha256:7355608'",
        "[auth.api_keys.keys]\nann = '7355608'\nbob = '7355608'",
        "[profile.a.auth.api_keys.keys]\nann = [7355608]",
        "[store]\nurl = 'redis://:7355608@localhost:port'",
    ];
    assert_eq!(mistakes.into_iter().filter(leaks).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn every_cut_of_an_example_is_a_policy_or_an_error_within_the_file() {
    let text = include_str!("../../../../examples/diamond.toml");
    let world = World { offline: true, ..World::default() };
    for (end, _) in text.char_indices() {
        if let Err(error) = world.parse(&text[..end]) {
            assert!(error.line <= Some(text[..end].split('\n').count()), "{error:#}");
        }
    }
}

#[test]
fn a_pasted_character_that_only_looks_right_is_named() {
    for (line, words) in [
        ("mode =\u{a0}\"off\"", "U+00A0 only looks like a space"),
        ("mode\u{a0}= 'off'", "U+00A0 only looks like a space"),
        ("\u{a0}\u{a0}mode = 'off'", "U+00A0 only looks like a space"),
        ("mode = “off”", "U+201C only looks like a quote"),
    ] {
        let error = error(&format!("{ANY_RULE}{line}\n"));
        assert_eq!((error.line, error.message.as_str()), (Some(4), words), "{line}");
    }
}

#[test]
fn a_quoted_value_cannot_drive_a_terminal_or_start_a_line() {
    let error = error(&format!("clients.allow = \"a\\u001b[2J\\nb\"\n{ANY_RULE}"));
    assert_eq!(error.message, r"`a\u{1b}[2J\nb` is not an address or range");
    assert!(error.help.is_some_and(|help| help.starts_with("write 192.0.2.7")));
}

#[test]
fn an_account_is_told_why_a_tier_of_addresses_is_not_for_it() {
    let policy = policy("[[rule]]\nname = 'anon'\nlimit = '5/h'");
    let why = policy.check_account_tier("anon", "9/h".parse().unwrap()).unwrap_err().to_string();
    assert_eq!(why, "`anon` is a tier of rule `anon`, which does not count by user");
}
