//! The `[mail]` table.

use tollgate_core::text::Language;

use super::{ANY_RULE, World, error};
use crate::config::mail::{Mail, Security, Suspension};

const SUSPENSION: Suspension =
    Suspension { account: "ada\r\nBcc: x", reason: "{date}\r\ntwo", since: 86_400_000 };

fn table(smtp: &str, rest: &str) -> String {
    format!("[mail]\nsmtp = '{smtp}'\nfrom = 'The API <api@example.org>'\n{rest}\n{ANY_RULE}")
}

fn with_template(text: &'static str, key: &str) -> Result<Mail, String> {
    let world = World { files: vec![("own.txt", text)], ..World::default() };
    let config = world.parse(&table("smtp://localhost", &format!("{key} = 'own.txt'")));
    config.map(|config| config.mail.unwrap()).map_err(|why| format!("{why:#}"))
}

#[test]
fn a_password_needs_tls_off_loopback() {
    let login = "username = 'api'\npassword = 'hunter2'";
    for (smtp, rest, security, port) in [
        ("smtp://mail.example.org", login, Security::StartTls, 25),
        ("smtp://api@example.org:hunter2@mail.example.org:587", "", Security::StartTls, 587),
        ("smtp://localhost.example.org", login, Security::StartTls, 25),
        ("smtp://mail.example.org", "", Security::UnverifiedStartTlsIfOffered, 25),
        ("SMTPS://mail.example.org/", login, Security::Tls, 465),
        ("smtp://[::1]:2525", login, Security::Plain, 2525),
        ("smtp+starttls://127.0.0.1", "", Security::StartTls, 587),
    ] {
        let mail = World::default().parse(&table(smtp, rest)).unwrap().mail.unwrap();
        assert_eq!((mail.smtp.security(false), mail.smtp.port), (security, port), "{smtp}");
        assert!(!format!("{mail:?}").contains("hunter2"));
    }
}

#[test]
fn mistakes_are_named_without_the_password() {
    for (smtp, rest, cause) in [
        ("imap://api:hunter2@example.org", "", "unknown scheme"),
        ("smtp://api:hunter2@example.org:x", "", "invalid host or port"),
        ("smtp://example.org", "password = 'hunter2'", "set both"),
        ("smtp://example.org", "reply_to = 'nobody'", "not an email address"),
        ("smtp://example.org", "replyto = 'a@example.org'", "did you mean `reply_to`?"),
        ("smtp://example.org", "language = 'de'", "unknown value"),
        ("smtp://example.org", "template = 'gone.txt'", "cannot read gone.txt"),
    ] {
        let said = format!("{:#}", error(&table(smtp, rest)));
        assert!(said.contains(cause) && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn an_offline_command_needs_no_mail_secrets() {
    let text = table("${SMTP_URL}", "username = '${SMTP_USER}'\npassword = '${SMTP_PASSWORD}'");
    assert!(World { offline: true, ..World::default() }.parse(&text).is_ok());
    assert!(error(&text).message.contains("SMTP_URL"));
}

#[test]
fn a_template_is_read_however_it_was_saved_and_facts_stay_text() {
    for text in [
        "Subject: {account} {reason}\n\n{reason}\n{date} {contact}",
        "\u{feff}\r\nsubject:{Account} {reason} \r\n{reason}\r\n{date} {contact}\r\n",
    ] {
        let email = with_template(text, "template").unwrap().email(None, SUSPENSION);
        assert_eq!(email.subject, "ada  Bcc: x {date} two");
        assert_eq!(email.body, "{date}\ntwo\n1970-01-02 at 00:00 UTC api@example.org\n");
    }
}

#[test]
fn each_language_has_its_template() {
    let mail = with_template("Subject: Own\n\nText", "template_en").unwrap();
    assert_eq!(mail.email(None, SUSPENSION).subject, "Own");
    let french = mail.email(Some(Language::French), Suspension { reason: "", ..SUSPENSION }).body;
    assert!(french.contains("le 02/01/1970 à 00:00 UTC") && french.contains("non précisé"));
}

#[test]
fn a_wrong_template_is_refused_at_load() {
    for (text, cause) in [
        ("Hello", "no subject"),
        ("Subject: Hello\n\n", "no text"),
        ("Subject: Hello\n\n{acount}", "line 3 has the unknown placeholder"),
        ("Subject: {account\n\nText", "line 1 has a `{`"),
    ] {
        let said = with_template(text, "template").unwrap_err();
        assert!(said.contains(cause) && said.contains("own.txt"), "{said}");
    }
}

#[test]
fn answers_go_to_the_contact_unless_reply_to_is_set_or_it_is_no_address() {
    for (contact, rest, expected) in [
        ("tech@example.org", "", Some("tech@example.org")),
        ("tech@example.org", "reply_to = 'abuse@example.org'", Some("abuse@example.org")),
        ("https://example.org/help", "", None),
    ] {
        let text = format!("accounts.contact = '{contact}'\n{}", table("smtp://localhost", rest));
        let sender = World::default().parse(&text).unwrap().mail.unwrap().sender;
        assert_eq!(sender.reply_to().map(|mailbox| mailbox.address.as_str()), expected);
    }
}
