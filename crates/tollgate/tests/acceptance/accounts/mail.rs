//! The email about a suspension, from one instance.

use std::fs;

use tollgate_limiter::{AccountUpdate, Details};

use super::{
    mail_server::{MailServer, refusing_table},
    rig::{
        SOMEONE, account, await_mail, by_user, emails_in_state, escaped, kill, policy, suspend,
        with_history,
    },
};
use crate::support::{eventually, namespaces::isolated, site::Site};

/// Whatever was due before it has had its turn once this one is sent.
fn send_a_last_one(site: &Site) {
    suspend(site, "zed");
    await_mail(site, "zed", "sent");
}

#[test]
fn a_suspension_outlives_a_mail_outage_and_a_kill_and_is_announced_once() {
    let mut server = MailServer::down();
    let mail = format!("{}reply_to = 'abuse@example.org'", server.table());
    let mut site = Site::start(&policy(&format!("response.body = 'wordpress'\n{mail}")));
    let assert_refused = |site: &Site| {
        let answer = site.send(&by_user("ada"));
        assert_eq!((answer.status, &answer.json()["data"]["status"]), (403, &403.into()));
        assert!(answer.json()["message"].as_str().unwrap().contains("abuse@example.org"));
    };
    suspend(&site, "ada");
    assert_refused(&site);
    await_mail(&site, "ada", "retrying");
    assert!(site.printed(&["account", "show", "ada"]).contains("Connection refused"));
    site.await_log("email failed");
    assert_eq!(emails_in_state(&site, "retrying"), 1);

    kill(&mut site);
    server.start(&[]);
    site.start_again();
    assert_refused(&site);
    await_mail(&site, "ada", "sent");
    kill(&mut site);
    site.start_again();
    send_a_last_one(&site);
    assert_refused(&site);
    assert_eq!(server.recipients(), ["ada@example.org", "zed@example.org"]);
    assert_eq!(server.emails()[0].header("Reply-To").unwrap(), "abuse@example.org");
}

#[test]
fn a_failed_email_is_retried_unless_the_account_is_reinstated() {
    let mut server = MailServer::down();
    let site = Site::start(&policy(&server.table()));
    for id in ["ada", "bob"] {
        suspend(&site, id);
        await_mail(&site, id, "retrying");
    }
    site.printed(&["account", "reinstate", "ada"]);
    server.start(&[]);
    await_mail(&site, "bob", "sent");
    assert_eq!(server.recipients(), ["bob@example.org"]);
}

#[test]
fn a_rejected_address_is_tried_again_only_after_a_reload_or_a_new_contact() {
    let site = Site::start(&policy(&refusing_table()));
    for (id, why) in [("unknown", "No such user"), ("terse", "Unrouteable"), ("zoé", "SMTPUTF8")] {
        suspend(&site, id);
        let mail = await_mail(&site, &escaped(id), "rejected");
        assert!(mail["problem"].as_str().unwrap().contains(why), "{mail}");
        assert!(mail["retry_at"].is_null(), "{mail}");
    }
    let failures = |id| account(&site, id)["suspension"]["mail"]["failures"].as_u64().unwrap();
    suspend(&site, "quota");
    eventually("a later failure's retry", || (failures("quota") > 1).then_some(()));
    assert_eq!((failures("unknown"), emails_in_state(&site, "rejected")), (1, 3));

    site.printed(&["account", "set", "terse", "--contact", "quota@example.org"]);
    await_mail(&site, "terse", "retrying");
    let server = MailServer::up();
    site.reload(&policy(&server.table()));
    await_mail(&site, "unknown", "sent");
}

#[test]
fn an_id_is_no_encoded_word_in_the_subject() {
    let server = MailServer::up();
    let site = Site::start(&policy(&server.table()));
    site.printed(&["account", "suspend", "=?utf-8?q?a=0Ab?=", "--contact", "ada@example.org"]);
    site.await_log("email is sent");
    let head = &server.emails()[0].head;
    assert!(head.contains("?utf-8?q?a=0Ab?=") && !head.contains("=?utf-8?q?"), "{head}");
}

#[test]
fn what_holds_an_email_back_is_shown_and_mending_it_sends_the_email() {
    let server = MailServer::up();
    let site = Site::start(&policy(""));
    assert!(site.printed(&["account", "suspend", "ada"]).contains("no [mail]"));
    site.await_log("no [mail]");
    site.reload(&policy(&format!("mode = 'shadow'\n{}", server.table())));
    site.run(&["account", "show", "ada", "--json"]).assert_says(0, &["no contact"]);
    site.await_log("no contact");
    assert_eq!(emails_in_state(&site, "no_contact"), 1);
    let set_contact = |to| site.printed(&["account", "set", "ada", "--contact", to]);
    assert!(set_contact("typo@example.org").contains("not `enforce`"));
    site.reload(&policy(&server.table()));
    await_mail(&site, "ada", "sent");
    for to in ["ada@example.org", "ADA@example.org"] {
        set_contact(to);
        await_mail(&site, "ada", "sent");
    }
    assert_eq!(server.recipients(), ["ada@example.org", "typo@example.org"]);
}

#[test]
fn an_old_suspension_is_announced_only_if_its_contact_is_set_again() {
    let server = MailServer::up();
    let site = with_history(&server.table(), |limiter| {
        let details = Details { contact: Some("ada@example.org".to_owned()), ..Details::default() };
        let update = AccountUpdate { details, ..AccountUpdate::default() };
        limiter.accounts().update("ada", update, SOMEONE).unwrap();
        limiter.accounts().suspend("ada", SOMEONE).unwrap();
    });
    send_a_last_one(&site);
    await_mail(&site, "ada", "expired");
    assert_eq!(server.recipients(), ["zed@example.org"]);
    site.printed(&["account", "set", "ada", "--contact", "ada@example.org", "--language", "fr"]);
    await_mail(&site, "ada", "sent");
    let mut greetings = Vec::from_iter(server.emails().iter().map(|e| e.body[..5].to_owned()));
    greetings.sort();
    assert_eq!(greetings, ["Bonjo", "Hello"]);
}

#[test]
fn line_breaks_in_an_id_or_a_reason_add_no_header_and_no_recipient() {
    let server = MailServer::up();
    let site = Site::with(&policy(&format!("{}template = 'own.txt'", server.table())), |launch| {
        fs::write(launch.path("own.txt"), "Subject: {account} {reason}\n\n{reason}\nEnd").unwrap();
        launch
    });
    let reason = "one\r\nBcc: x@example.org\r\n.\r\nRCPT TO:<y@example.org>\rX-Own: 1";
    let id = "ada\r\nX-Own: 2\n\n";
    site.printed(&["account", "suspend", id, "--contact", "ada@example.org", "--reason", reason]);
    site.await_log("email is sent");
    assert_eq!(server.recipients(), ["ada@example.org"]);
    let email = &server.emails()[0];
    assert_eq!([email.header("Bcc"), email.header("X-Own")], [None, None]);
    assert!(email.body.contains("\n.\nRCPT TO") && email.body.contains("End"), "{}", email.body);
}

#[test]
fn tls_is_used_with_a_trusted_certificate_and_never_skipped() {
    let site_for = |scheme: &str, server: &MailServer, more: &str| {
        let site = Site::start(&policy(&(server.table().replace("smtp:", scheme) + more)));
        suspend(&site, "ada");
        site
    };
    for (scheme, kind) in [("smtp+starttls:", "tls"), ("smtps:", "smtps")] {
        let server = MailServer::with_tls(kind);
        let failed = await_mail(&site_for(scheme, &server, ""), "ada", "retrying");
        assert!(failed["problem"].as_str().unwrap().contains("certificate"), "{failed}");
        let trusting = site_for(scheme, &server, &format!("ca = {:?}", server.certificate()));
        await_mail(&trusting, "ada", "sent");
        assert_eq!(server.recipients(), ["ada@example.org"]);
    }
    let login = "username = 'api'\npassword = 'hunter2'";
    let site = site_for("smtp+starttls:", &MailServer::up(), login);
    let failed = await_mail(&site, "ada", "retrying");
    assert!(site.await_log("email failed").to_string().contains("STARTTLS"), "{failed}");
    assert!(!site.log().contains("hunter2"));
}

#[test]
fn without_a_login_any_certificate_will_do_unless_an_authority_is_named() {
    isolated(|inside| {
        inside.resolve("mail.test", "127.0.0.1");
        // It takes no email before STARTTLS.
        let server = MailServer::with_tls("tls");
        let remote = server.table().replace("127.0.0.1", "mail.test");
        for (table, state) in [
            (server.table(), "sent"),
            (remote.clone(), "sent"),
            (format!("{remote}ca = {:?}", server.certificate()), "retrying"),
            (format!("{remote}username = 'api'\npassword = 'hunter2'"), "retrying"),
        ] {
            let site = Site::start(&policy(&table));
            suspend(&site, "ada");
            let mail = await_mail(&site, "ada", state);
            assert!(
                state == "sent" || mail["problem"].to_string().contains("certificate"),
                "{mail}"
            );
        }
        assert_eq!(server.emails().len(), 2);
    });
}
