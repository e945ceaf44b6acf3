//! Profiles and variables.

use tollgate_core::{Policy, rules::Mode};

use crate::support::{ANY_RULE, World, error, rule};

const PROFILES: &str = "
[clients]
allow = ['192.0.2.1', '192.0.2.2']
ipv6_prefix = 48

[[rule]]
name = 'a'
match = '/a'
limit = { short = '5/min', long = '50/h' }

[profile.dev]
mode = 'off'
clients.allow = '192.0.2.3'

[profile.test]
mode = 'enforce'

[[profile.test.rule]]
name = 'a'
limit = { short = '1/min' }

[[profile.test.rule]]
name = 'b'
limit = '2/min'
";

fn profiles(names: &[&str]) -> World {
    World { profiles: names.iter().map(|name| (*name).into()).collect(), ..World::default() }
}

#[test]
fn profiles_apply_in_the_order_given() {
    let mode = |names| profiles(names).parse(PROFILES).unwrap().mode();
    assert_eq!(mode(&[]), Mode::Enforce);
    assert_eq!(mode(&["dev", " test", ""]), Mode::Enforce);
    assert_eq!(mode(&["test", "dev"]), Mode::Off);
}

#[test]
fn tables_merge_and_lists_are_replaced() {
    let policy = profiles(&["dev"]).parse(PROFILES).unwrap();
    let is_allowed = |last| policy.clients().is_allow_listed([192, 0, 2, last].into());
    assert_eq!([1, 2, 3].map(is_allowed), [false, false, true]);
    assert_eq!(policy.clients().key("2001:db8::1".parse().ok()).to_string(), "2001:db8::/48");
}

#[test]
fn rules_merge_by_name_and_a_limit_is_replaced_whole() {
    let policy = profiles(&["test"]).parse(PROFILES).unwrap();
    let [a, b] = policy.own_rules() else { panic!("{:?}", policy.rules()) };
    assert_eq!((a.patterns[0].to_string(), a.limits[0].amount), ("/a".into(), 1));
    assert_eq!(a.tiers, ["short"]);
    assert_eq!(b.name, "b");
}

#[test]
fn an_unknown_profile_is_an_error() {
    let error = profiles(&["tset"]).parse(PROFILES).unwrap_err();
    assert_eq!(error.help.as_deref(), Some("did you mean `test`?"));
}

#[test]
fn a_misspelt_key_is_found_in_a_profile_that_is_not_in_use() {
    let error = error(&format!("{ANY_RULE}[profile.dev]\nmdoe = 'off'"));
    assert_eq!((error.line, error.message.as_str()), (Some(5), "unknown key `mdoe`"));
}

fn variables() -> World {
    let variables = vec![("N", "7"), ("EMPTY", ""), ("ODD", "a'\nmode = 'off' ${N}")];
    World { variables, ..World::default() }
}

#[test]
fn variables_expand_once_and_stay_inside_their_string() {
    for (written, value) in [
        ("${N}-${N}", "7-7"),
        ("${N:-1}", "7"),
        ("${UNSET:-a:-b}", "a:-b"),
        ("${EMPTY:-x}", "x"),
        ("x${UNSET:-}", "x"),
        ("$N $${N}", "$N ${N}"),
        ("${ODD}", "a'\nmode = 'off' ${N}"),
    ] {
        let policy =
            variables().parse(&format!("store.state_dir = '{written}'\n{ANY_RULE}")).unwrap();
        assert_eq!(policy.store().state_dir, Some(value.into()));
    }
}

#[test]
fn an_unset_empty_or_malformed_variable_is_an_error() {
    for (written, words) in [
        ("${UNSET}", "UNSET is not set"),
        ("${EMPTY}", "is empty"),
        ("${N", "$${"),
        ("${A B}", "$${"),
    ] {
        let error = variables().parse(&format!("{ANY_RULE}host = '{written}'")).unwrap_err();
        assert!(error.line == Some(4) && error.to_string().contains(words), "{error}");
    }
}

#[test]
fn comments_and_unused_profiles_need_no_variables() {
    let text = format!("# ${{A}}\n{ANY_RULE}[profile.live.clients]\nallow = '${{OFFICE}}'");
    assert!(variables().parse(&text).is_ok());
    assert!(profiles(&["live"]).parse(&text).is_err());
}

#[test]
fn an_offline_command_needs_no_secret_or_address_but_does_need_a_limit() {
    let offline = World { offline: true, ..World::default() };
    for line in [
        "auth.jwt.secret = '${X}'",
        "auth.jwt.public_key = '${X}'",
        "auth.jwt.jwks_url = '${X}'\nauth.jwt.audience = 'api'",
        "auth.api_keys.keys = { ann = '${X}', bob = 'sha256:${Y}' }",
        "proxy.upstream = 'http://${X}'",
    ] {
        let text = format!("{line}\n{ANY_RULE}");
        assert_eq!(offline.parse(&text).err(), None, "{line}");
        assert!(error(&text).message.contains("X is not set"), "{line}");
    }
    assert!(offline.parse("[[rule]]\nname = 'a'\nlimit = '${X}'").is_err());
}

#[test]
fn a_rule_is_never_stricter_than_the_policy() {
    let modes =
        |policy: Policy| policy.own_rules().iter().map(|rule| rule.mode).collect::<Vec<_>>();
    let rules = rule("a", "/a", "mode = 'enforce'") + &rule("b", "/b", "mode = 'off'");
    let policy = World::default().parse(&format!("mode = 'shadow'\n{rules}")).unwrap();
    assert_eq!(modes(policy), [Mode::Shadow, Mode::Off]);
}
