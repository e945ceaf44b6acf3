use crate::support::{ANY_RULE, World, error};

fn watch(settings: &str) -> String {
    format!("[auth.vouch]\n{ANY_RULE}[[watch]]\nname = 'w'\n{settings}\n")
}

#[test]
fn a_mistake_in_a_watch_has_its_line_and_cause() {
    let mistakes = [
        ("kind = 'wlak'", 7, "did you mean `walk`?"),
        ("kind = 'walk'", 6, "which routes"),
        ("kind = 'walk'\nmatch = '/cvs/*'", 8, "where the id is"),
        ("kind = 'walk'\nmatch = '/cvs'\nids = '5/h'", 9, "no pattern has an id"),
        ("kind = 'walk'\nmatch = '/cvs'\npages = '5/s'", 9, "between 1min and 7d"),
        ("kind = 'volume'\nids = '5/h'", 8, "needs kind = \"walk\""),
        ("kind = 'volume'\nfactor = nan", 8, "between 1 and 1000"),
        ("kind = 'volume'\nsuspnd = true", 8, "did you mean `suspend`?"),
        ("kind = 'volume'\nwebhook_secret = 'hush'", 8, "needs a `webhook`"),
        ("kind = 'volume'\nwebhook = 'http://example.org/hush'", 8, "must be an https:// URL"),
        ("kind = 'volume'\n[[watch]]\nname = 'w'\nkind = 'volume'", 9, "already a watch"),
    ];
    for (settings, line, cause) in mistakes {
        let error = error(&watch(settings));
        let text = format!("{error:#}");
        assert!(error.line == Some(line) && text.contains(cause), "{text}");
        assert!(!text.contains("hush"), "{text}");
    }
}

#[test]
fn a_watch_needs_users() {
    let text = watch("kind = 'volume'").replace("[auth.vouch]", "");
    assert!(format!("{:#}", error(&text)).contains("add an [auth] table"));
}

#[test]
fn a_profile_changes_a_watch_by_name() {
    let text = watch("kind = 'volume'\n[[profile.strict.watch]]\nname = 'w'\nsuspend = true");
    let world = World { profiles: vec!["strict".to_owned()], ..World::default() };
    assert!(world.parse(&text).unwrap().watches().named("w").unwrap().suspends);
}
