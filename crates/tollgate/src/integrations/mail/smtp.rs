//! One attempt at one email.

use anyhow::Context;
use lettre::{
    AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
    transport::smtp::{
        self,
        authentication::Credentials,
        client::{Certificate, Tls, TlsParameters},
    },
};
use tollgate_core::{
    config::mail::{self},
    identity::digest,
};
use tollgate_limiter::{Account, MAIL_TIMEOUT, MailFailure};

use crate::config::mail::{Mail, Security, Suspension};

pub async fn send(mail: &Mail, account: &Account) -> Result<(), MailFailure> {
    attempt(mail, account).await.map_err(|error| MailFailure {
        why: error.to_string(),
        is_rejected: error.downcast_ref().is_some_and(rejects_address),
    })
}

/// Other permanent errors, such as a refused login or a spent quota, can be mended at the server.
fn rejects_address(error: &smtp::Error) -> bool {
    let text = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
    match error.status().map(u16::from) {
        // The enhanced codes of RFC 3463, where 5.1 is about addresses: 7 and 8 about the sender's.
        Some(500..) if text.starts_with("5.") => {
            text.strip_prefix("5.1.").is_some_and(|detail| !detail.starts_with(['7', '8']))
        }
        Some(code) => matches!(code, 550 | 551 | 553) && !text.to_lowercase().contains("relay"),
        None => error.is_client() && text.contains("SMTPUTF8"),
    }
}

async fn attempt(mail: &Mail, account: &Account) -> anyhow::Result<()> {
    let sent = tokio::time::timeout(MAIL_TIMEOUT, deliver(mail, message(mail, account)?)).await;
    sent.context("the mail server did not answer in time")?
}

async fn deliver(mail: &Mail, message: Message) -> anyhow::Result<()> {
    let security = mail.smtp.security(mail.authorities.is_some());
    match transport(mail, security)?.send(message.clone()).await {
        // The offer of TLS may have been empty, and a server that made none would have got the email.
        Err(why) if security == Security::UnverifiedStartTlsIfOffered && may_be_from_tls(&why) => {
            transport(mail, Security::Plain)?.send(message).await?
        }
        sent => sent?,
    };
    Ok(())
}

/// A failed handshake has no status, and 454 is "TLS not available".
fn may_be_from_tls(error: &smtp::Error) -> bool {
    !error.is_client() && error.status().is_none_or(|code| u16::from(code) == 454)
}

fn message(mail: &Mail, account: &Account) -> anyhow::Result<Message> {
    let suspension = account.suspension.as_ref().context("the account is not suspended")?;
    let contact = account.details.contact.as_deref().context("the account has no contact")?;
    let language = account.details.language.as_ref().and_then(|name| name.parse().ok());
    let summary =
        Suspension { account: &account.id, reason: &suspension.reason, since: suspension.at };
    let (email, sender) = (mail.email(language, summary), &mail.sender);
    let mailbox = |own: &mail::Mailbox| {
        own.address.as_str().parse().map(|address| Mailbox::new(own.name.clone(), address))
    };
    // The same at each attempt, so that a mailbox can drop a copy sent again after a crash.
    let name = hex::encode(&digest(format!("{} {contact}", suspension.id).as_bytes())[..16]);
    let automatic = HeaderName::new_from_ascii_str("Auto-Submitted");
    Ok(Message::builder()
        .from(mailbox(sender.from())?)
        .reply_to(mailbox(sender.reply_to().unwrap_or(sender.from()))?)
        .to(Mailbox::new(None, contact.parse()?))
        // A mail reader would decode `=?…?=` in an id as an encoded word (RFC 2047).
        .subject(email.subject.replace("=?", "= ?"))
        .message_id(Some(format!("<{name}@{}>", sender.from().address.domain())))
        .raw_header(HeaderValue::new(automatic, "auto-generated".to_owned()))
        .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("MIME-Version"), "1.0".into()))
        .header(ContentType::TEXT_PLAIN)
        .body(email.body)?)
}

fn transport(
    mail: &Mail,
    security: Security,
) -> anyhow::Result<AsyncSmtpTransport<Tokio1Executor>> {
    let url = &mail.smtp;
    let parameters = || {
        let mut parameters = TlsParameters::builder(url.host.clone());
        if let Some(pem) = &mail.authorities {
            parameters = parameters.add_root_certificate(Certificate::from_pem(pem)?);
        }
        parameters.build()
    };
    let tls = match security {
        Security::Plain => Tls::None,
        Security::UnverifiedStartTlsIfOffered => Tls::Opportunistic(
            TlsParameters::builder(url.host.clone())
                .dangerous_accept_invalid_certs(true)
                .dangerous_accept_invalid_hostnames(true)
                .build()?,
        ),
        Security::StartTlsIfOffered => Tls::Opportunistic(parameters()?),
        Security::StartTls => Tls::Required(parameters()?),
        Security::Tls => Tls::Wrapper(parameters()?),
    };
    let mut builder =
        AsyncSmtpTransport::<Tokio1Executor>::builder_dangerous(&url.host).port(url.port).tls(tls);
    if let Some((name, password)) = &url.login {
        builder = builder.credentials(Credentials::new(name.clone(), password.reveal().to_owned()));
    }
    Ok(builder.build())
}
