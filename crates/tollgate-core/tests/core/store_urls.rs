use tollgate_core::{Policy, config::StoreUrl};

#[test]
fn a_url_is_shown_in_full_but_for_its_credentials() {
    for (written, shown) in [
        (" Memory ", "memory"),
        ("redis://cache", "redis://cache:6379"),
        ("VALKEY://cache:7000/", "redis://cache:7000"),
        ("valkeys://ann:hunter2@[::1]/3", "rediss://[::1]:6379/3"),
        ("redis+unix://:hunter2@/run/redis.sock", "redis+unix:///run/redis.sock"),
        ("redis+sentinel://a, b:1/main/2", "redis+sentinel://a:26379,b:1/main/2"),
        ("rediss+cluster://:hunter2@a,b:7001", "rediss+cluster://a:6379,b:7001"),
    ] {
        let url: StoreUrl = written.parse().unwrap();
        assert_eq!(url.to_string(), shown);
        assert!(!format!("{url:?}").contains("hunter2"), "{url:?}");
    }
}

#[test]
fn a_password_needs_no_escaping_but_for_percent() {
    for (written, password) in [("p@s:s/w?r#d,", "p@s:s/w?r#d,"), ("a%25b%40", "a%b@")] {
        let Ok(StoreUrl::Redis(url)) = format!("redis://ann:{written}@cache").parse() else {
            panic!("{written} was refused");
        };
        assert_eq!(
            (url.username.as_deref(), url.password.unwrap().reveal()),
            (Some("ann"), password)
        );
    }
}

const ERRORS: [(&str, &str); 12] = [
    (":hunter2@cache", "no scheme"),
    ("http://:hunter2@cache", "unknown scheme"),
    ("redis+ring://:hunter2@cache", "unknown scheme"),
    ("redis://hunter2@cache", "colon before its password"),
    ("redis://ann:hunter2", "invalid host or port"),
    ("redis://:hunter2@", "invalid host or port"),
    ("redis://:hunter2@cache:70000", "invalid host or port"),
    ("redis://cache?password=hunter2", "no options"),
    ("redis://:hunter2@a,b", "several servers"),
    ("redis://:hunter2@cache/x", "database number"),
    ("redis+sentinel://:hunter2@a,b", "primary"),
    ("redis+cluster://:hunter2@a/1", "more in its path"),
];

#[test]
fn a_mistaken_url_is_explained_without_its_password() {
    for (url, words) in ERRORS {
        let why = url.parse::<StoreUrl>().unwrap_err().to_string();
        assert!(why.contains(words) && !why.contains("hunter2"), "{url}: {why}");
    }
}

#[test]
fn a_policy_error_does_not_quote_the_stores_password() {
    for (url, words) in ERRORS {
        let why =
            Policy::parse("test.toml", &format!("[store]\nurl = '{url}'"), &()).err().unwrap();
        let shown = format!("{why}\n{why:#}");
        assert!(shown.contains(words) && !shown.contains("hunter2"), "{shown}");
    }
}
