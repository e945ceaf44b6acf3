//! Whether the decision listener has a proxy beside it.

use super::{ANY_RULE, World, error};

fn policy(proxy: &str) -> String {
    format!("decision.listen = '8081'\n{proxy}\n{ANY_RULE}concurrency = 2")
}

#[test]
fn a_proxy_needs_both_an_upstream_and_an_address() {
    for proxy in ["", "proxy = { upstream = 'http://api', listen = [] }"] {
        assert!(error(&policy(proxy)).message.contains("cannot see the response"), "{proxy}");
    }
}

#[test]
fn an_offline_command_takes_an_unset_upstream_for_a_proxy() {
    let offline = World { offline: true, ..World::default() };
    let config = offline.parse(&policy("proxy.upstream = '${API}'")).unwrap();
    assert_eq!(config.left_to_proxy.len(), 1);
}
