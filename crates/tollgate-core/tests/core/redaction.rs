//! Text that is shown without its secrets.

use tollgate_core::redact::redacted;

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
