//! The table of limits, and what each rule's options mean for a caller.

use tollgate_core::{
    algorithms::{Algorithm, Limit},
    explain::{PublicLimits, PublicRoute, PublicRule},
    rules::{KeyPart, Rule, When},
};

use super::{
    markdown::{bullets, code, table},
    wording::{Wording, say},
};

pub fn section(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let rules = || published.rules.iter().map(|public| public.rule);
    let mut blocks = vec![say!(words, "limits_title")];
    let mut reading = Vec::new();
    let some_continue = rules().rev().skip(1).any(|rule| rule.continues);
    reading.extend(
        (published.rules.len() > 1)
            .then(|| say!(words, "first_match", some_continue = some_continue)),
    );
    reading.push(say!(words, "shared_counter"));
    reading.extend(rules().any(|rule| rule.limits.len() > 1).then(|| say!(words, "every_limit")));
    blocks.push(reading.join(" "));

    let heads = ["column_rule", "column_requests", "column_limit", "column_counted"];
    let rows = published.rules.iter().enumerate().map(|(index, public)| {
        let follows_another = rules().take(index).any(|earlier| !earlier.continues);
        let rule = public.rule;
        [
            code(&rule.name),
            requests(public, follows_another, words),
            allowance(rule, words),
            counted(rule, published, words),
        ]
    });
    blocks.push(table(heads.map(|head| say!(words, head)), rows));
    blocks.push(bullets(legend(published, words)));

    let notes = bullets(rules().filter_map(|rule| {
        let notes = Some(options(rule, published, words)).filter(|notes| !notes.is_empty())?;
        Some(say!(words, "labelled", label = code(&rule.name), text = notes.join(" ")))
    }));
    if !notes.is_empty() {
        blocks.extend([say!(words, "options_title"), notes]);
    }
    blocks.extend(algorithms(published, words));
    blocks
}

fn requests(
    PublicRule { rule, routes, .. }: &PublicRule,
    follows: bool,
    words: &Wording,
) -> String {
    let route = |PublicRoute { methods, path, .. }: &PublicRoute| match (&methods[..], path) {
        ([], None) => say!(words, if follows { "other_requests" } else { "all_requests" }),
        ([], Some(path)) => say!(words, "any_method", path = code(path)),
        (_, None) => say!(words, "any_path", methods = code(&methods.join(", "))),
        (_, Some(path)) => code(&format!("{} {path}", methods.join(", "))),
    };
    let mut conditions: Vec<_> = rule.when.iter().map(|when| say!(words, when.as_str())).collect();
    if !rule.hosts.is_empty() {
        let hosts = words.list(rule.hosts.iter().map(|host| code(&host.to_string())));
        conditions.push(say!(words, "on_hosts", hosts = hosts));
    }
    let routes = routes.iter().map(route).collect::<Vec<_>>().join(", ");
    if conditions.is_empty() { routes } else { format!("{routes} ({})", conditions.join(", ")) }
}

/// The noun for what the rule's limits count.
fn unit(rule: &Rule) -> &'static str {
    match (rule.cost, &rule.distinct) {
        (1, None) => "requests",
        (1, Some(_)) => "values",
        _ => "points",
    }
}

fn allowance(rule: &Rule, words: &Wording) -> String {
    if rule.is_exempt() {
        return say!(words, "exempt");
    }
    let named = |limit: String, tier: &String| {
        if *tier == rule.name { limit } else { format!("{limit} ({})", code(tier)) }
    };
    let rates = rule.limits.iter().zip(&rule.tiers).map(|(limit, tier)| {
        named(
            format!("{} {}", words.count(unit(rule), limit.amount), words.per(limit.window)),
            tier,
        )
    });
    let places = rule.concurrency.iter();
    words.list(rates.chain(places.map(|cap| named(words.count("at_once", cap.most()), &cap.tier))))
}

fn part(part: &KeyPart, words: &Wording) -> String {
    match part {
        KeyPart::Ip => say!(words, "part_ip"),
        KeyPart::User => say!(words, "part_user"),
        KeyPart::Global => say!(words, "part_global"),
        KeyPart::Path(name) => say!(words, "part_path", name = code(&format!("{{{name}}}"))),
        KeyPart::Query(name) => say!(words, "part_query", name = code(name)),
        KeyPart::Header(name) => say!(words, "part_header", name = code(name.as_str())),
        KeyPart::Body(name) => say!(words, "part_body", name = code(name)),
    }
}

fn counted(rule: &Rule, published: &PublicLimits, words: &Wording) -> String {
    let has_users = published.has_users && rule.when != Some(When::Anonymous);
    let by = |own: &KeyPart| {
        let own = if *own == KeyPart::User && !has_users { &KeyPart::Ip } else { own };
        say!(words, "counted_by", part = part(own, words))
    };
    let mut parts: Vec<_> =
        rule.key.iter().filter(|own| **own != KeyPart::Global).map(by).collect();
    parts.dedup();
    match (rule.is_exempt(), parts.is_empty()) {
        (true, _) => "—".to_owned(),
        (false, true) => say!(words, "counted_together"),
        (false, false) => words.list(parts),
    }
}

fn legend(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let routes = || published.rules.iter().flat_map(|public| &public.routes);
    let in_a_path = |sign| routes().any(|route| route.path.iter().any(|path| path.contains(sign)));
    let has_get = routes().any(|route| route.methods.iter().any(|method| method == "GET"));
    let has_exemption = published.rules.iter().any(|public| public.rule.is_exempt());
    let preflight = published.preflight;
    let rate =
        format!("{} {}", words.count("requests", preflight.amount), words.per(preflight.window));
    [
        (in_a_path('{'), "legend_segment"),
        (in_a_path('*'), "legend_rest"),
        (has_get, "legend_head"),
        (has_exemption, "legend_exempt"),
    ]
    .into_iter()
    .filter(|(applies, _)| *applies)
    .map(|(_, phrase)| say!(words, phrase))
    .chain([say!(words, "preflights", rate = rate)])
    .collect()
}

fn options(rule: &Rule, published: &PublicLimits, words: &Wording) -> Vec<String> {
    let mut notes = Vec::new();
    let is_last = published.rules.last().is_some_and(|last| last.rule.name == rule.name);
    notes.extend((rule.continues && !is_last).then(|| say!(words, "continues")));
    if let Some(distinct) = &rule.distinct {
        let parts = words.list(distinct.parts.iter().map(|own| part(own, words)));
        let longest = rule.limits.iter().map(|limit| limit.window).max().unwrap_or_default();
        notes.push(say!(words, "distinct", parts = parts, period = words.duration(longest)));
    }
    if rule.cost > 1 && !rule.limits.is_empty() {
        let phrase = if rule.distinct.is_some() { "cost_of_value" } else { "cost" };
        notes.push(say!(words, phrase, cost = words.count("points", rule.cost)));
    }
    let has_burst = |limit: &&Limit| limit.capacity != limit.amount;
    notes.extend(rule.limits.iter().find(has_burst).map(|limit| {
        let most = words.count(unit(rule), limit.capacity);
        say!(words, "burst", most = most, per = words.per(limit.window))
    }));
    if !rule.refund_on.is_empty() {
        notes.push(say!(words, "refund", statuses = code(&rule.refund_on.to_string())));
    }
    notes.extend(rule.concurrency.as_ref().map(|_| say!(words, "concurrency")));
    let may_lack = |own: &KeyPart| match own {
        KeyPart::User => published.has_users && rule.when.is_none(),
        KeyPart::Query(_) | KeyPart::Header(_) | KeyPart::Body(_) => true,
        KeyPart::Ip | KeyPart::Global | KeyPart::Path(_) => false,
    };
    if !rule.is_exempt() {
        let missing = rule.key.iter().filter(|own| may_lack(own));
        notes.extend(missing.map(|own| say!(words, "falls_back", part = part(own, words))));
    }
    notes
}

fn algorithms(published: &PublicLimits, words: &Wording) -> Vec<String> {
    let mut groups: Vec<(Algorithm, Vec<String>)> = Vec::new();
    for PublicRule { rule, .. } in &published.rules {
        let Some(Limit { algorithm, .. }) = rule.limits.first() else { continue };
        match groups.iter_mut().find(|(known, _)| known == algorithm) {
            Some((_, names)) => names.push(code(&rule.name)),
            None => groups.push((*algorithm, vec![code(&rule.name)])),
        }
    }
    let body = match &groups[..] {
        [] => return Vec::new(),
        [(only, _)] => say!(words, only.as_str()),
        _ => bullets(groups.into_iter().map(|(algorithm, names)| {
            say!(
                words,
                "labelled",
                label = words.list(names),
                text = say!(words, algorithm.as_str())
            )
        })),
    };
    vec![say!(words, "algorithms_title"), body]
}
