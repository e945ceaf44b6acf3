use tollgate_core::{Policy, Verdict, algorithms::Standing, identity::parse_address};

use crate::support::{ANY_RULE, World, head, peer, policy, rule_match_from};

const EDGE: &str = "173.245.48.1";

fn trusting(proxies: &str) -> Policy {
    policy(&format!("clients.trusted_proxies = [{proxies}]\n{ANY_RULE}"))
}

/// `chain` is the `X-Forwarded-For` lines and then the peer, with `|` between them.
fn client(policy: &Policy, chain: &str, other_headers: &str) -> String {
    let mut hops: Vec<_> = chain.split('|').collect();
    let from = peer(hops.pop().unwrap());
    let lines: String = hops.iter().map(|line| format!("X-Forwarded-For: {line}\n")).collect();
    let head = head(&format!("GET /\n{lines}{other_headers}"));
    policy.clients().key(policy.clients().identify(from, &head.headers).address).to_string()
}

#[test]
fn the_client_is_the_first_untrusted_hop_from_the_right() {
    let policy = trusting("'10.0.0.0/8', '::ffff:172.16.0.0/108', 'unix'");
    for (chain, expected) in [
        ("192.0.2.1|192.0.2.2", "192.0.2.2"),
        ("10.0.0.1", "10.0.0.1"),
        ("192.0.2.1, 192.0.2.2|10.0.0.1", "192.0.2.2"),
        ("192.0.2.1|192.0.2.2,10.0.0.3|172.16.0.2|::ffff:10.0.0.1", "192.0.2.2"),
        ("10.0.0.3, 10.0.0.2|10.0.0.1", "10.0.0.3"),
        ("rubbish, 192.0.2.2|10.0.0.1", "192.0.2.2"),
        ("192.0.2.1, unknown, 10.0.0.2|10.0.0.1", "10.0.0.2"),
        ("192.0.2.1,|10.0.0.1", "10.0.0.1"),
        ("192.0.2.1|unix", "192.0.2.1"),
        ("unix", "unix"),
    ] {
        assert_eq!(client(&policy, chain, ""), expected, "{chain}");
    }
}

#[test]
fn nobody_is_trusted_unless_listed() {
    for from in ["127.0.0.1", "10.0.0.1", EDGE, "unix"] {
        let forged = "CF-Connecting-IP: 192.0.2.2\nX-Real-IP: 192.0.2.3";
        assert_eq!(client(&trusting(""), &format!("192.0.2.1|{from}"), forged), from);
    }
}

#[test]
fn cloudflare_names_the_client_only_through_trusted_hops() {
    let policy = trusting("'10.0.0.0/8', 'Cloudflare'");
    let named = "CF-Connecting-IP: 192.0.2.9";
    for (chain, headers, expected) in [
        ("192.0.2.1|EDGE", named, "192.0.2.9"),
        ("192.0.2.1, EDGE|10.0.0.1", named, "192.0.2.9"),
        ("10.0.0.1", named, "192.0.2.9"),
        ("EDGE, 192.0.2.1|10.0.0.1", named, "192.0.2.1"),
        ("unknown|10.0.0.1", named, "10.0.0.1"),
        ("192.0.2.1, 192.0.2.2|EDGE", "", "192.0.2.2"),
        ("192.0.2.1, 173.245.48.2|EDGE", "", "173.245.48.2"),
        ("EDGE", "CF-Connecting-IP: 250.1.2.3\nCF-Connecting-IPv6: 2001:db8::1", "2001:db8::/56"),
        ("EDGE", "CF-Connecting-IP: 192.0.2.9\nCF-Connecting-IPv6: 2001:db8::1", "192.0.2.9"),
    ] {
        assert_eq!(client(&policy, &chain.replace("EDGE", EDGE), headers), expected, "{chain}");
    }
    assert_eq!(client(&trusting("'10.0.0.1'"), "10.0.0.1", named), "10.0.0.1");
}

#[test]
fn a_file_replaces_the_cloudflare_ranges() {
    let text =
        format!("[clients]\ntrusted_proxies = 'cloudflare'\ncloudflare_ranges = 'cf'\n{ANY_RULE}");
    let with = |file| World { files: vec![("cf", file)], ..World::default() }.parse(&text);
    let policy = with("\u{feff}# edges\r\n\r\n198.51.100.0/24 # new\r\n").unwrap();
    assert_eq!(client(&policy, "192.0.2.1|198.51.100.1", ""), "192.0.2.1");
    assert_eq!(client(&policy, &format!("192.0.2.1|{EDGE}"), ""), EDGE);
    assert!(with("10.0.0.0/8\n<html>").unwrap_err().message.contains("line 2"));
    assert!(with("").unwrap_err().message.contains("no range"));
}

#[test]
fn ports_brackets_and_zones_are_stripped() {
    for (entry, address) in [
        (" 192.0.2.1:443 ", "192.0.2.1"),
        ("[::ffff:192.0.2.1]:1", "192.0.2.1"),
        ("[2001:DB8::1]", "2001:db8::1"),
        ("[fe80::1%eth0]:80", "fe80::1"),
        ("2001:db8::1:80", "2001:db8::1:80"),
    ] {
        assert_eq!(parse_address(entry.as_bytes()), Some(address.parse().unwrap()), "{entry}");
    }
    for entry in ["", "0.0.0.0", "::", "192.0.2", "192.0.2.01", "192.0.2.1:x", "[::1]x", "[::1"] {
        assert_eq!(parse_address(entry.as_bytes()), None, "{entry}");
    }
}

#[test]
fn ipv6_is_counted_by_prefix() {
    for (setting, key) in
        [("", "2001:db8:1:200::/56"), ("clients.ipv6_prefix = 128", "2001:db8:1:2ff::9/128")]
    {
        assert_eq!(
            client(&policy(&format!("{setting}\n{ANY_RULE}")), "2001:db8:1:2ff::9", ""),
            key
        );
    }
}

#[test]
fn the_allow_list_covers_exactly_its_clients() {
    let settings =
        "[clients]\ntrusted_proxies = '192.0.2.1'\nallow = ['192.0.2.0/28', '2001:db8::1']";
    let policy = policy(&format!("{settings}\n{ANY_RULE}"));
    for (from, request, checks) in [
        ("192.0.2.15", "GET /", 0),
        ("::ffff:192.0.2.15", "GET /", 0),
        ("2001:db8::1", "GET /", 0),
        ("2001:db8::2", "GET /", 1),
        ("192.0.2.16", "GET /\nX-Forwarded-For: 192.0.2.15", 1),
        ("192.0.2.1", "GET /\nX-Forwarded-For: 192.0.2.16", 1),
    ] {
        assert_eq!(
            rule_match_from(&policy, from, request, "").unwrap().checks.len(),
            checks,
            "{from}"
        );
    }
}

fn earns_a_strike(policy: &Policy, peer: &str, request: &str) -> bool {
    let rule_match = rule_match_from(policy, peer, request, "").unwrap();
    let refused = Standing { refused: true, ..Standing::default() };
    Verdict::new(policy, rule_match, [refused].into()).strike(policy).is_some()
}

#[test]
fn a_private_address_that_connects_directly_earns_strikes_only_if_the_policy_says_so() {
    let (usual, strict) =
        (trusting("'10.9.9.9'"), policy(&format!("ban.private = true\n{ANY_RULE}")));
    let forwarded = "GET /\nX-Forwarded-For: 10.0.0.7";
    for request in ["GET /", forwarded] {
        for peer in [
            "10.0.0.5",
            "::ffff:192.168.0.1",
            "169.254.0.1",
            "100.64.0.0",
            "100.127.255.255",
            "fd00::1",
            "fe80::1",
        ] {
            assert!(!earns_a_strike(&usual, peer, request), "{peer}");
            assert!(earns_a_strike(&strict, peer, request), "{peer}");
        }
        for peer in ["203.0.113.5", "100.63.255.255", "100.128.0.0", "2001:db8::1"] {
            assert!(earns_a_strike(&usual, peer, request), "{peer}");
        }
        assert!(!earns_a_strike(&strict, "127.0.0.1", request));
    }
    assert!(earns_a_strike(&usual, "10.9.9.9", forwarded), "a trusted proxy named it");
}

#[test]
fn only_the_workers_of_listed_zones_name_the_client() {
    const SHARED: &str = "2a06:98c0:3600::/56";
    let text = format!(
        "[clients]\ntrusted_proxies = ['10.0.0.1', 'cloudflare']\ncloudflare_workers = 'example.org'
        cloudflare_ranges = 'cf'\n{ANY_RULE}"
    );
    let policy = World { files: vec![("cf", EDGE)], ..World::default() }.parse(&text).unwrap();
    for (chain, zones, expected) in [
        ("EDGE", "Example.org", "192.0.2.9"),
        ("EDGE", "other.example", SHARED),
        ("EDGE", "notexample.org", SHARED),
        ("EDGE", "example.org:1, other.example", SHARED),
        ("EDGE", "example.org\nCF-Worker: other.example", SHARED),
        ("192.0.2.1, EDGE|10.0.0.1", "other.example", SHARED),
        ("10.0.0.1", "other.example", SHARED),
        ("192.0.2.1|10.0.0.1", "other.example", "192.0.2.1"),
        ("192.0.2.1", "other.example", "192.0.2.1"),
    ] {
        let headers = format!("CF-Connecting-IP: 192.0.2.9\nCF-Worker: {zones}");
        assert_eq!(
            client(&policy, &chain.replace("EDGE", EDGE), &headers),
            expected,
            "{chain} {zones}"
        );
    }
    assert_eq!(client(&policy, &format!("192.0.2.1|{EDGE}"), "CF-Worker: other.example"), SHARED);
    let request = |zone| format!("GET /\nCF-Connecting-IP: 192.0.2.9\nCF-Worker: {zone}");
    assert!(earns_a_strike(&policy, EDGE, &request("example.org")));
    assert!(!earns_a_strike(&policy, EDGE, &request("other.example")));
}
