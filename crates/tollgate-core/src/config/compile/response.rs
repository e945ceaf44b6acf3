//! Checking `[response]` and `[accounts]`.

use crate::{
    config::{SettingError, mail::Sender, settings::Settings},
    response::{Cors, HeaderStyle, QuotaHeaders, Responder},
    rules::Rule,
};

pub(super) fn compile(settings: &Settings, rules: &[Rule]) -> Result<Responder, SettingError> {
    let Settings { response, accounts, mail, ban, .. } = settings;
    let styles = &response.headers.get_ref().0;
    if styles.contains(&HeaderStyle::XRateLimit) && styles.contains(&HeaderStyle::XRateLimitEpoch) {
        let text = "`x-ratelimit` and `x-ratelimit-epoch` write the same headers\nkeep one of them";
        return Err(SettingError::at(&response.headers, text));
    }
    let quota = QuotaHeaders::new(styles.clone(), rules);
    Ok(Responder {
        cors: Cors { origins: response.cors_origins.0.clone(), exposed: quota.exposed() },
        quota,
        quota_on_public: response.headers_on_public,
        body: response.body,
        message: response.message.clone(),
        banned: ban.message.clone(),
        suspended: suspended_message(settings)?,
        contact: accounts.contact.clone().or_else(|| mail.as_ref()?.known_contact()),
    })
}

fn suspended_message(Settings { accounts, mail, .. }: &Settings) -> Result<String, SettingError> {
    let contact = accounts.contact.clone().or_else(|| mail.as_ref().map(Sender::contact));
    match (&accounts.suspended_message, contact) {
        (Some(message), Some(contact)) => Ok(message.get_ref().replace("{contact}", &contact)),
        (Some(message), None) if message.get_ref().contains("{contact}") => {
            Err(SettingError::at(message, "nothing says what {contact} is\nset `accounts.contact`"))
        }
        (Some(message), None) => Ok(message.get_ref().clone()),
        (None, contact) => {
            let contact = contact.as_deref().unwrap_or("the operator of this API");
            Ok(format!("This account is suspended. Contact {contact}."))
        }
    }
}
