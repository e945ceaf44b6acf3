//! The page's sections, each a list of Markdown blocks.

use tollgate_core::{
    explain::{Example, PublicBan, PublicLimits},
    response::BodyStyle,
    rules::{OnFailure, Rule},
};

use super::{
    headers, limits,
    markdown::{bullets, code, code_block, table, text},
    wording::{Wording, say},
};
use crate::cli::output::printable;

pub fn page(published: &PublicLimits, example: &Example, words: &Wording) -> String {
    let sections = [
        vec![format!("# {}", say!(words, "title")), say!(words, "introduction")],
        limits::section(published, words),
        who_is_counted(published, words),
        quota_headers(published, words),
        refusal(published, example, words),
        vec![say!(words, "retrying"), code_block("js", include_str!("backoff.js"))],
        bans(published, words),
        suspension(published, words),
        contact(published, words),
    ];
    sections.concat().join("\n\n")
}

fn limiting_rules<'a>(published: &'a PublicLimits) -> impl Iterator<Item = &'a Rule> {
    published.rules.iter().map(|public| public.rule).filter(|rule| !rule.is_exempt())
}

fn counts_accounts(published: &PublicLimits) -> bool {
    published.has_users && limiting_rules(published).any(Rule::is_per_account)
}

fn who_is_counted(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let mut by_address = say!(words, "by_address");
    if published.ipv6_prefix < 128 {
        by_address = format!("{by_address} {}", say!(words, "ipv6", bits = published.ipv6_prefix));
    }
    let mut items = vec![by_address];
    items.extend(counts_accounts(published).then(|| say!(words, "by_account")));
    let tells_apart =
        counts_accounts(published) || published.rules.iter().any(|own| own.rule.when.is_some());
    items.extend((published.has_users && tells_apart).then(|| say!(words, "bad_credentials")));
    vec![say!(words, "who_title"), bullets(items)]
}

fn quota_headers(published: &PublicLimits, words: &Wording) -> Vec<String> {
    if published.header_styles.is_empty() {
        return Vec::new();
    }
    let rows =
        headers::of(published).into_iter().map(|own| [code(own.name), say!(words, own.meaning)]);
    let mut blocks = vec![
        say!(words, "headers"),
        table([say!(words, "column_header"), say!(words, "column_meaning")], rows),
    ];
    blocks.extend((!published.headers_on_public).then(|| say!(words, "not_on_public")));
    blocks
}

fn refusal(
    published: &PublicLimits,
    Example { request, refusal, .. }: &Example,
    words: &Wording,
) -> Vec<String> {
    let quota = headers::of(published).into_iter().map(|header| header.name);
    let mut lines = vec!["HTTP/1.1 429 Too Many Requests".to_owned()];
    lines.extend(["Content-Type", "Cache-Control"].into_iter().chain(quota).filter_map(|name| {
        Some(format!("{name}: {}", refusal.headers.get(&name.to_ascii_lowercase())?))
    }));
    lines.extend([String::new(), printable(refusal.body.as_deref().unwrap_or_default())]);

    let mut blocks = vec![
        say!(words, "refusal", request = code(request)),
        code_block("http", &lines.join("\n")),
    ];
    let fields = match published.body_style {
        BodyStyle::Problem => Some(["violated-policies", "retry_after"]),
        BodyStyle::WordPress => Some(["data.tier", "data.retry_after"]),
        BodyStyle::Spring => None,
    };
    blocks.extend(
        fields.map(|[tier, wait]| say!(words, "body_fields", tier = code(tier), wait = code(wait))),
    );
    let may_be_down = limiting_rules(published).any(|rule| rule.on_failure == OnFailure::Refuse);
    blocks.extend(may_be_down.then(|| say!(words, "unavailable")));
    blocks
}

fn bans(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let mut blocks = vec![say!(words, "bans_title")];
    blocks.push(match &published.ban {
        Some(ban) => automatic_bans(ban, published, words).join(" "),
        None => say!(words, "ban_by_hand"),
    });
    let mut effects = vec![say!(words, "ban_effect")];
    effects.extend(published.bans_reach_firewall.then(|| say!(words, "ban_firewall")));
    blocks.push(effects.join(" "));
    blocks
}

fn automatic_bans(ban: &PublicBan, published: &PublicLimits, words: &Wording) -> Vec<String> {
    let durations: Vec<_> = ban.durations.iter().map(|length| words.duration(*length)).collect();
    let mut sentences = vec![say!(
        words,
        "ban_after",
        refusals = words.count("refusals", ban.after.amount),
        period = words.duration(ban.after.window),
        duration = durations[0].clone(),
    )];
    if durations.len() > 1 {
        let later = durations[1..].join(&say!(words, "then"));
        let period = words.duration(ban.forget_after);
        sentences.push(say!(words, "ban_again", durations = later, period = period));
    }
    let mut harmless = Vec::new();
    for rule in limiting_rules(published) {
        harmless.extend(rule.tiers.iter().filter(|_| !rule.can_strike()));
        harmless.extend(rule.concurrency.iter().filter(|cap| !cap.strikes).map(|cap| &cap.tier));
    }
    if !harmless.is_empty() {
        let names = words.list(harmless.into_iter().map(|name| code(name)));
        sentences.push(say!(words, "ban_spares", limits = names));
    }
    sentences
}

fn suspension(published: &PublicLimits, words: &Wording) -> Vec<String> {
    if !published.has_users {
        return Vec::new();
    }
    let mut sentences = Vec::new();
    sentences.extend(published.has_watches.then(|| say!(words, "watched")));
    sentences.push(say!(words, "suspension"));
    sentences.extend(published.mails_suspensions.then(|| say!(words, "suspension_mail")));
    vec![say!(words, "suspension_title"), sentences.join(" ")]
}

fn contact(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let Some(contact) = published.contact else { return Vec::new() };
    let mut blocks = vec![say!(words, "contact", contact = text(contact))];
    blocks.extend(counts_accounts(published).then(|| say!(words, "higher_limits")));
    blocks
}
