//! `[mail]`.

mod smtp;
mod template;

use serde::Deserialize;
use tollgate_core::config::{
    Environment, Secret, SettingError,
    checks::{check_certificate, is_unset, read_file},
    mail::{Language, Mailbox, Sender},
};
use toml::Spanned;

use self::template::Template;
pub use self::{
    smtp::{Security, SmtpUrl},
    template::{Email, Suspension},
};

// The keys that start with `_` reach `Mail` through the policy's `Sender`.
#[derive(Deserialize)]
#[macro_rules_attribute::derive(tollgate_core::Schema!)]
#[serde(deny_unknown_fields)]
pub(super) struct MailTable {
    /// The server, as `smtp://`, `smtp+starttls://` or `smtps://`.
    smtp: SmtpUrl,
    /// The login's name.
    username: Option<Spanned<String>>,
    /// The login's password.
    password: Option<Spanned<Secret>>,
    /// A PEM file with a certificate to trust besides the system's.
    ca: Option<Spanned<String>>,
    /// The sender, with or without a name.
    #[serde(rename = "from")]
    _from: Mailbox,
    /// Where answers go.
    #[serde(rename = "reply_to")]
    _reply_to: Option<Mailbox>,
    /// For accounts that have none.
    #[serde(rename = "language")]
    _language: Option<Language>,
    /// A file with the text, for both languages.
    template: Option<Spanned<String>>,
    /// A file with the English text.
    template_en: Option<Spanned<String>>,
    /// A file with the French text.
    template_fr: Option<Spanned<String>>,
}

/// The server and the text for emails about suspensions.
#[derive(Debug)]
pub struct Mail {
    pub smtp: SmtpUrl,
    /// The PEM text of `ca`.
    pub authorities: Option<Vec<u8>>,
    pub sender: Sender,
    own_templates: Vec<(Language, Template)>,
}

impl Mail {
    /// The email about a suspension, in the account's language or else the policy's.
    pub fn email(&self, language: Option<Language>, suspension: Suspension) -> Email {
        let language = self.sender.language(language);
        let own = self.own_templates.iter().find(|(own, _)| *own == language);
        let template = own.map_or_else(|| Template::built_in(language), |(_, own)| own.clone());
        template.fill(language, suspension, &self.sender.contact())
    }
}

impl MailTable {
    pub fn load(
        mut self,
        sender: &Sender,
        environment: &dyn Environment,
    ) -> Result<Mail, SettingError> {
        self.merge_login()?;
        let is_set = |path: &&Spanned<String>| !is_unset(path.get_ref());
        let mut authorities = None;
        if let Some(path) = self.ca.as_ref().filter(is_set) {
            check_certificate(path, authorities.insert(read_file(path, environment)?))?;
        }
        let mut own_templates = Vec::new();
        let paths = [(Language::English, &self.template_en), (Language::French, &self.template_fr)];
        for (language, path) in paths {
            let Some(path) = path.as_ref().or(self.template.as_ref()).filter(is_set) else {
                continue;
            };
            let template = Template::read(&read_file(path, environment)?)
                .map_err(|why| SettingError::at(path, format!("in {}, {why}", path.get_ref())))?;
            own_templates.push((language, template));
        }
        Ok(Mail { smtp: self.smtp, authorities, sender: sender.clone(), own_templates })
    }

    fn merge_login(&mut self) -> Result<(), SettingError> {
        let advice = "set both `mail.username` and `mail.password`";
        match (self.username.take(), self.password.take()) {
            (Some(name), _) if self.smtp.login.is_some() => {
                return Err(SettingError::at(&name, "`mail.smtp` already has a login"));
            }
            (Some(name), Some(password)) => {
                self.smtp.login = Some((name.into_inner(), password.into_inner()));
            }
            (Some(name), None) => return Err(SettingError::at(&name, advice)),
            (None, Some(password)) => return Err(SettingError::at(&password, advice)),
            (None, None) => {}
        }
        Ok(())
    }
}
