//! Text that is shown without its secrets.

use tollgate_core::{OwnedRequest, redact::redacted};

use crate::support::{ANY_RULE, policy};

#[test]
fn what_may_be_secret_is_not_shown() {
    for (text, shown) in [
        ("/auth/forgot-my-password-again", "/auth/forgot-my-password-again"),
        ("/reset/0123456789abcdef01234567/done", "/reset/…/done"),
        (r#""GET /a?b c\"d" 200"#, r#""GET /a?…" 200"#),
        (r#"a="b c" d=e f"#, r#"a="…" d=… f"#),
        ("X-Api-Key: 1", "X-Api-Key…"),
    ] {
        assert_eq!(redacted(text.as_bytes()), shown);
    }
}

#[test]
fn a_request_is_debugged_without_its_credentials() {
    let mut request = OwnedRequest::new("POST", "/login?key=hunter2").unwrap();
    request.add_header("cookie", "session=hunter2").unwrap();
    request.set_body("password=hunter2");
    let expected = r#"Request { method: POST, path: "/login", peer: Ip(203.0.113.7), .. }"#;
    assert_eq!(format!("{request:?}"), expected);
}

#[test]
fn a_policy_is_debugged_without_its_secrets() {
    let settings = "store = { url = 'redis://:hunter2@localhost', sentinel_password = 'hunter2' }
        auth.jwt = { jwks_url = 'https://keys.example/?key=hunter2', audience = 'api' }
        auth.api_keys.keys.ann = 'hunter2'
        watch = [{ name = 'w', kind = 'volume', webhook = 'https://chat.example/hunter2' }]";
    let shown = format!("{:?}", policy(&format!("{settings}\n{ANY_RULE}")));
    assert!(shown.contains("localhost") && !shown.contains("hunter2"), "{shown}");
}
