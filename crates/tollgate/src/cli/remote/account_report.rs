//! Accounts, for people to read.

use super::case_report::{describe_change, summaries};
use crate::{
    admin::wire::{AccountView, Accounts, MailStatus, OwnLimitView, variant_name},
    cli::output::{printable, table, time},
};

pub fn describe(account: &AccountView) -> String {
    let mut lines = vec![format!("Account {}", printable(&account.id))];
    let details = [
        ("Contact", Some(account.contact.clone().unwrap_or_else(|| "none".to_owned()))),
        ("Language", account.language.clone()),
        ("Declared use", account.declared_use.clone()),
        ("Expected peak", account.hourly_peak.map(|peak| format!("{peak} requests an hour"))),
    ];
    for (name, value) in details {
        lines.extend(value.map(|value| format!("{name}: {}", printable(&value))));
    }
    match &account.suspension {
        None => lines.push("Not suspended".to_owned()),
        Some(suspension) => lines.extend([
            format!("Suspended {}", describe_change(&suspension.change)),
            format!("Email: {}", describe_mail(&suspension.mail)),
        ]),
    }
    if !account.limits.is_empty() {
        let heads = ["TIER", "OWN LIMIT", "UNTIL", "BY", "REASON"];
        lines.extend([String::new(), table(heads, account.limits.iter().map(limit_row))]);
    }
    if !account.cases.is_empty() {
        lines.extend([String::new(), summaries(account.cases.iter())]);
    }
    lines.join("\n")
}

fn limit_row(own: &OwnLimitView) -> [String; 5] {
    let until = own.until.as_deref().map_or_else(|| "-".to_owned(), time);
    [own.tier.clone(), own.rate.clone(), until, own.change.by.clone(), own.change.reason.clone()]
}

pub fn describe_mail(mail: &MailStatus) -> String {
    let to = mail.to.as_deref().unwrap_or_default();
    printable(&match (&mail.sent_at, &mail.problem, &mail.retry_at) {
        (Some(at), ..) => format!("sent to {to} at {}", time(at)),
        (_, Some(why), Some(at)) => format!("not sent: {why}; it is retried at {}", time(at)),
        (_, Some(why), None) => format!("not sent: {why}"),
        (_, None, _) => format!("queued for {to}"),
    })
}

pub fn describe_list(Accounts { accounts, .. }: &Accounts) -> String {
    if accounts.is_empty() {
        return "No accounts.".to_owned();
    }
    let row = |account: &AccountView| {
        let limits = account.limits.iter().map(|own| format!("{}={}", own.tier, own.rate));
        let suspension = account.suspension.as_ref();
        let cells = [
            Some(account.id.clone()),
            account.contact.clone(),
            suspension.map(|suspension| time(&suspension.change.at)),
            suspension.map(|suspension| variant_name(suspension.mail.state)),
            Some(account.cases.len().to_string()),
            limits.reduce(|all, next| format!("{all}, {next}")),
        ];
        cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
    };
    let heads = ["ACCOUNT", "CONTACT", "SUSPENDED", "EMAIL", "CASES", "OWN LIMITS"];
    table(heads, accounts.iter().map(row))
}
