//! `[proxy]` and `[admin]`.

use std::time::Duration;

use tollgate_limiter::PolicyFile;

use super::{ANY_RULE, World, error};
use crate::config::{Config, FlagOverrides, ProxySettings};

#[test]
fn a_mistake_in_a_setting_has_its_line_and_a_suggestion() {
    for (lines, position, words) in [
        ("proxy = 8080", (1, 9), "expected a table, not a number"),
        ("proxy.workers = 1.5", (1, 17), "expected a whole number from 1 up, not a fraction"),
        ("[proxy]\nupstream = 'localhost:3000'", (2, 12), "needs http://"),
        ("[proxy]\nupstream = 'http://localhost/api'", (2, 12), "cannot have a path"),
        ("[proxy]\ntls_cert = 'a.pem'", (2, 12), "both"),
        ("[proxy]\nidle_timeout = 30", (2, 16), "such as \"30s\""),
        ("[profile.unused]\nadmin.lisen = '9'", (2, 7), "did you mean `listen`?"),
        ("[admn]", (1, 2), "did you mean `admin`?"),
        ("ban.nftabels.ports = [80]", (1, 5), "did you mean `nftables`?"),
        ("mail = { smtp = 'smtp://a', form = 'b' }", (1, 29), "unknown key `form`"),
    ] {
        let error = error(&format!("{lines}\n{ANY_RULE}"));
        assert_eq!(error.line.zip(error.column), Some(position), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn no_error_holds_the_password_of_an_upstream() {
    let error = error(&format!("[proxy]\nupstream = 'http://ann:7355608@localhost'\n{ANY_RULE}"));
    assert!(!format!("{error:#} {error:?}").contains("7355608"));
}

#[test]
fn one_rule_is_a_whole_policy_that_listens_on_loopback() {
    let config = World::default().parse(ANY_RULE).unwrap();
    assert_eq!(config.proxy, ProxySettings::default());
    assert_eq!(config.proxy.listen.0[0].to_string(), "127.0.0.1:8080");
    assert_eq!(config.admin.listen.to_string(), "127.0.0.1:9090");
}

#[test]
fn a_socket_is_printed_as_the_same_file() {
    let text = format!("admin.listen = 'unix:////run/a'\n{ANY_RULE}");
    assert_eq!(World::default().parse(&text).unwrap().admin.listen.to_string(), "unix:/run/a");
}

#[test]
fn tables_merge_and_lists_are_replaced() {
    let settings = "proxy = { listen = ['127.0.0.1:1', '127.0.0.1:2'], workers = 3 }
        profile.dev.proxy.listen = '127.0.0.1:3'";
    let world = World { profiles: vec!["dev".into()], ..World::default() };
    let proxy = world.parse(&format!("{settings}\n{ANY_RULE}")).unwrap().proxy;
    assert_eq!(proxy.listen.0, ["127.0.0.1:3".parse().unwrap()]);
    assert_eq!(proxy.workers, 3.try_into().ok());
}

#[test]
fn an_offline_command_needs_no_address_or_key() {
    let offline = World { offline: true, ..World::default() };
    for line in
        ["proxy.upstream = 'http://${X}'", "proxy = { tls_cert = 'cert.pem', tls_key = '${X}' }"]
    {
        let text = format!("{line}\n{ANY_RULE}");
        assert_eq!(offline.parse(&text).err(), None, "{line}");
        assert!(error(&text).message.contains("X is not set"), "{line}");
    }
}

#[test]
fn the_policy_holds_a_body_for_four_times_the_body_timeout() {
    for (line, seconds) in [("", 120), ("proxy.body_timeout = '2s'", 8)] {
        let text = format!("{line}\n{ANY_RULE}");
        let config = Config::parse("test.toml", &text, &(), &FlagOverrides::default()).unwrap();
        assert_eq!(config.policy.hold_timeout(), Duration::from_secs(seconds));
    }
}

#[test]
fn sockets_in_a_policy_start_from_its_folder_and_overrides_do_not() {
    let settings = "proxy = { listen = ['unix:in', 'unix:/run/in'], upstream = 'unix:out' }
        admin.listen = 'unix:admin'";
    let (text, file) = (format!("{settings}\n{ANY_RULE}"), PolicyFile::new("etc/api.toml"));
    let parse = |overrides| Config::parse("api.toml", &text, &file, &overrides).unwrap().server;
    let config = parse(FlagOverrides::default());
    let listeners = config.proxy.listen.0.iter().chain([&config.admin.listen]);
    let listeners: Vec<_> = listeners.map(ToString::to_string).collect();
    assert_eq!(listeners, ["unix:etc/in", "unix:/run/in", "unix:etc/admin"]);
    assert_eq!(config.proxy.upstream.unwrap().to_string(), "unix:etc/out");

    let overrides = FlagOverrides { admin: "unix:own".parse().ok(), ..FlagOverrides::default() };
    assert_eq!(parse(overrides).admin.listen.to_string(), "unix:own");
}
