//! `mail.smtp`. It may hold a password, so no error quotes it.

use std::str::FromStr;

use percent_encoding::percent_decode_str;
use tollgate_core::{
    InvalidValue,
    config::{
        Secret,
        checks::{host_and_port, is_loopback, is_unset},
    },
    deserialize_from_str,
};

#[derive(Clone, Debug)]
pub struct SmtpUrl {
    pub host: String,
    pub port: u16,
    pub login: Option<(String, Secret)>,
    /// What the scheme asks for.
    demanded: Option<Security>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Security {
    Plain,
    /// Whatever the certificate, since the alternative is no encryption at all.
    UnverifiedStartTlsIfOffered,
    StartTlsIfOffered,
    StartTls,
    Tls,
}

impl SmtpUrl {
    /// A password never leaves the machine in clear, or for a server that is not verified.
    pub fn security(&self, has_ca: bool) -> Security {
        let is_local = is_loopback(&self.host);
        match self.demanded {
            Some(demanded) => demanded,
            None if self.login.is_some() && is_local => Security::Plain,
            None if self.login.is_some() => Security::StartTls,
            None if has_ca && !is_local => Security::StartTlsIfOffered,
            None => Security::UnverifiedStartTlsIfOffered,
        }
    }
}

impl FromStr for SmtpUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = if is_unset(text) { "smtp://unset.invalid" } else { text.trim() };
        parse(text).map_err(|why| {
            InvalidValue::new(format!("the mail server's URL {why}"))
                .with_help("write smtp://HOST:25, smtp+starttls://HOST:587 or smtps://HOST:465")
        })
    }
}

fn parse(text: &str) -> Result<SmtpUrl, &'static str> {
    let (scheme, rest) = text.split_once("://").ok_or("has no scheme")?;
    let (demanded, usual_port) = match scheme.to_ascii_lowercase().as_str() {
        "smtp" => (None, 25),
        "smtp+starttls" => (Some(Security::StartTls), 587),
        "smtps" => (Some(Security::Tls), 465),
        _ => return Err("has an unknown scheme"),
    };
    // The last `@`, since a user's name is often an address.
    let (login, server) = rest.rsplit_once('@').map_or((None, rest), |(a, b)| (Some(a), b));
    let login = login.map(|login| login.split_once(':').ok_or("has a user but no password"));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = login.transpose()?.map(|(name, secret)| (decoded(name), decoded(secret).into()));
    let (host, port) = host_and_port(server.trim_end_matches('/'), usual_port)
        .filter(|(_, port)| *port != 0)
        .ok_or("has an invalid host or port")?;
    Ok(SmtpUrl { host, port, login, demanded })
}

deserialize_from_str!(SmtpUrl => "a URL in quotes, such as \"smtp://127.0.0.1:25\"");
