use crate::support::{error, policy, rule};

const FREE_HOST: &str = "a client can send another `Host`";

fn warnings(text: &str) -> Vec<String> {
    policy(text).warnings().iter().map(ToString::to_string).collect()
}

#[test]
fn a_rule_is_reported_only_if_an_earlier_one_takes_all_its_requests() {
    for (earlier, later, is_hidden) in [
        (("/*", ""), ("POST /a", ""), true),
        (("/a/*", ""), ("/A", ""), true),
        (("/a/{id}", ""), ("/a/me", ""), true),
        (("GET /a", ""), ("HEAD /a", ""), true),
        (("/a", "mode = 'shadow'"), ("/a", ""), true),
        (("/a", "host = '*.example.org'"), ("/a", "host = 'x.example.org'"), true),
        (("/a/me", ""), ("/a/{id}", ""), false),
        (("/a/{id}", ""), ("/a/*", ""), false),
        (("HEAD /a", ""), ("GET /a", ""), false),
        (("GET /a", ""), ("/a", ""), false),
        (("/*", "continue = true"), ("/a", ""), false),
        (("/*", "mode = 'off'"), ("/a", ""), false),
        (("/*", "when = 'anonymous'"), ("/a", ""), false),
        (("/a", "host = 'x.example.org'"), ("/a", ""), false),
        (("/a", "host = 'x.example.org'"), ("/a", "host = '*.example.org'"), false),
    ] {
        let text = rule("first", earlier.0, earlier.1) + &rule("second", later.0, later.1);
        let expected = "test.toml:7:8: rule `second` can never match: `first`";
        let others = warnings(&text).into_iter().filter(|line| !line.contains(FREE_HOST));
        let found: Vec<_> = others.map(|line| line.starts_with(expected)).collect();
        assert_eq!(found, vec![true; usize::from(is_hidden)], "{text}");
    }
}

#[test]
fn several_rules_can_hide_one_between_them() {
    let by_method = rule("a", "GET /a", "") + &rule("b", "PUT /a", "");
    assert_eq!(warnings(&(by_method + &rule("c", "GET|PUT /a", ""))).len(), 1);
    let by_user =
        rule("a", "/a", "when = 'anonymous'") + &rule("b", "/a", "when = 'authenticated'");
    assert_eq!(
        warnings(&format!("auth.jwt.secret = 'x'\n{by_user}{}", rule("c", "/a", ""))).len(),
        1
    );
}

#[test]
fn a_rule_about_users_needs_a_way_to_verify_them() {
    for (setting, words) in
        [("when = 'authenticated'", "can never match"), ("key = 'user'", "counts by address")]
    {
        let text = rule("a", "/a", setting);
        assert!(warnings(&text)[0].contains(words));
        assert!(warnings(&format!("auth.jwt.secret = 'x'\n{text}")).is_empty());
    }
}

#[track_caller]
fn assert_warns(text: &str, words: Option<&str>) {
    let found = warnings(text);
    assert_eq!(found.len(), usize::from(words.is_some()), "{text}{found:?}");
    assert!(words.is_none_or(|words| found[0].contains(words)), "{text}{found:?}");
}

fn table(name: &str, settings: &str) -> String {
    format!("[[rule]]\nname = '{name}'\n{}\n", settings.replace("; ", "\n"))
}

#[test]
fn hosts_and_paths_can_be_taken_in_pieces() {
    let hidden = Some("rule `c` can never match");
    let hosts = rule("a", "/a", "host = 'x.org'") + &rule("b", "/a", "host = 'y.org'");
    let both = rule("c", "/a", "host = ['x.org', 'y.org']");
    assert_warns(&(hosts + &both + &rule("d", "/a", "")), hidden);
    let last = rule("c", "/a/*", "");
    assert_warns(&(rule("a", "/a", "") + &rule("b", "/a/{id}/*", "") + &last), hidden);
    assert_warns(&(rule("a", "/a", "") + &rule("b", "/a/{id}", "") + &last), None);
}

#[test]
fn one_hidden_pattern_is_named_and_an_exemption_hides_only_its_own_spelling() {
    let later = table("b", "match = ['/b', 'POST /a']; limit = '1/s'");
    assert_warns(&(rule("a", "/a", "") + &later), Some("`POST /a` in rule `b` can never match"));
    assert_warns(&(table("a", "match = '/A'; exempt = true") + &later), None);
}

#[test]
fn a_tier_is_reported_if_another_keeps_it_from_filling() {
    for (settings, words) in [
        (
            "limit = ['10/min', '1000/h']",
            Some("3:9: tier `a_hour` (1000/h) can never bind: `a_min`"),
        ),
        ("limit = ['100/min', '50/h']", Some("tier `a_min`")),
        ("limit = ['10/min', '1000/h']; algorithm = 'sliding'", Some("tier `a_hour`")),
        ("limit = ['10/min', '600/h']; algorithm = 'token-bucket'", Some("tier `a_hour`")),
        ("limit = ['1/s', '60/min']; algorithm = 'token-bucket'; burst = 60", Some("tier `a_sec`")),
        ("limit = ['10/min', '600/h']", None),
        ("limit = ['10/min', '1000/h']; algorithm = 'lockout'", None),
    ] {
        assert_warns(&table("a", settings), words);
    }
}

#[test]
fn an_earlier_rule_bounds_a_tier_only_if_it_is_charged_for_all_the_same_requests() {
    let later = table("b", "match = '/a'; limit = '100/min'");
    for (settings, is_idle) in [
        ("", true),
        ("key = 'global'", true),
        ("key = 'user'", false),
        ("match = 'GET /a'", false),
        ("match = '/a/*'", false),
        ("when = 'anonymous'", false),
        ("mode = 'shadow'", false),
        ("refund_on = 200", false),
        ("distinct = 'query.id'", false),
        ("on_failure = 'allow'", false),
    ] {
        let earlier = table("a", &format!("limit = '10/min'; continue = true; {settings}"));
        let text = format!("auth.jwt.secret = 'x'\n{earlier}{later}");
        assert_warns(&text, is_idle.then_some("tier `b` (100/min) can never bind: `a`"));
    }
}

#[test]
fn a_key_that_a_client_chooses_needs_a_ceiling() {
    let free = |key| table("b", &format!("match = 'POST /a/{{id}}'; limit = '1/min'; key = {key}"));
    let words = Some("a client can invent values");
    for key in ["'path.id'", "'query.q'", "'header.x-id'", "['ip', 'body.name']"] {
        assert_warns(&free(key), words);
    }
    let ceiling = |settings| table("a", &format!("limit = '9/min'; continue = true; {settings}"));
    for (settings, is_ceiling) in [
        ("", true),
        ("key = 'user'", true),
        ("key = 'global'", false),
        ("match = '/b'", false),
        ("mode = 'shadow'", false),
        ("when = 'anonymous'", false),
    ] {
        let text = format!("auth.jwt.secret = 'x'\n{}{}", ceiling(settings), free("'path.id'"));
        assert_warns(&text, words.filter(|_| !is_ceiling));
    }
    assert_warns(&(free("'path.id'") + &ceiling("")), words);
    assert_warns(&(free("'path.id'; continue = true") + &ceiling("")), None);
    let verified = free("'header.x-api-key'; when = 'authenticated'");
    assert_warns(&format!("auth.api_keys.keys.ada = '0123456789abcdef'\n{verified}"), None);
}

#[test]
fn a_list_that_covers_everyone_is_reported_whole_or_in_pieces() {
    for key in ["allow", "trusted_proxies"] {
        for (ranges, family) in [
            ("'0.0.0.0/0'", Some("IPv4")),
            ("'128.0.0.0/2', '0.0.0.0/1', '192.0.0.0/2'", Some("IPv4")),
            ("'::ffff:0:0/96'", Some("IPv4")),
            ("'2000::/3'", Some("IPv6")),
            ("'::/1', '8000::/1', '0.0.0.0/0'", Some("IPv4 and IPv6")),
            ("'0.0.0.0/1', '10.0.0.0/8', 'fc00::/7'", None),
        ] {
            let words =
                family.map(|family| format!("`clients.{key}` covers every {family} address"));
            let text = format!("clients.{key} = [{ranges}]\n{}", rule("a", "/a", ""));
            assert_warns(&text, words.as_deref());
        }
    }
}

#[test]
fn a_rule_for_one_host_needs_a_rule_for_any() {
    let shop = |settings| table("shop", &format!("host = 'x.org'; match = 'POST /a'; {settings}"));
    assert_warns(&shop("limit = '1/s'"), Some(FREE_HOST));
    assert_warns(&shop("concurrency = 1"), Some(FREE_HOST));
    assert_warns(&shop("exempt = true"), None);
    for (settings, covers) in [
        ("limit = '9/s'", true),
        ("limit = '9/s'; match = '/a/*'", true),
        ("exempt = true", true),
        ("limit = '9/s'; match = 'GET /a'", false),
        ("limit = '9/s'; when = 'anonymous'", false),
        ("limit = '9/s'; mode = 'shadow'", false),
    ] {
        let text = shop("limit = '1/s'") + &table("rest", settings);
        assert_warns(&text, (!covers).then_some(FREE_HOST));
    }
    assert_warns(&(table("all", "limit = '9/s'; continue = true") + &shop("limit = '1/s'")), None);
}

#[test]
fn a_parameter_in_another_routers_spelling_is_an_error_that_gives_ours() {
    for (segment, spelling) in [
        ("<int:id>", "{id}"),
        ("<user_id>", "{user_id}"),
        ("v<int:major>", "{major}"),
        (":id", "{id}"),
        ("[slug]", "{slug}"),
        (r"(?P<id>\d+)", "{id}"),
        ("[0-9]+", "{name}"),
        (r"\d+", "{name}"),
        ("<path:rest>", "/*"),
        ("[...rest]", "/*"),
    ] {
        let why = format!("{:#}", error(&rule("a", &format!("/users/{segment}"), "")));
        assert!(why.split_once("help: write").unwrap().1.contains(spelling), "{why}");
    }
    for literal in ["/$metadata", "/Products(1)", "/v1/jobs:cancel", "/%3Cid>", "/%5Bid]"] {
        assert_eq!(policy(&rule("a", literal, "")).rules()[0].patterns[0].to_string(), literal);
    }
}

#[test]
fn a_capital_m_is_a_minute_with_a_warning() {
    let with = |settings: &str, limit: &str| {
        policy(&format!("{settings}\n[[rule]]\nname = 'M'\nlimit = {limit}"))
    };
    assert_eq!(with("", "'1000/M'").rules()[0].limits[0].window, 60_000);
    for (settings, limit, spellings) in [
        ("", "'1000/M'", ["1000/min", "1000/30d"]),
        ("", "['1/s', '9 per 2M']", ["9/2min", "9/60d"]),
        ("ban.after = '50/M'", "'1/s'", ["50/min", "50/30d"]),
        ("ban.duration = ['1h', '3M']", "'1/s'", ["3min", "90d"]),
    ] {
        let policy = with(settings, limit);
        let [warning] = policy.warnings() else { panic!("{:?}", policy.warnings()) };
        assert!(
            spellings.iter().all(|spelling| format!("{warning:#}").contains(spelling)),
            "{warning:#}"
        );
    }
    for limit in ["'5/m'", "'5/MIN'", "'5/1H30M'"] {
        assert!(with("store.max_memory = '256M'", limit).warnings().is_empty(), "{limit}");
    }
}
