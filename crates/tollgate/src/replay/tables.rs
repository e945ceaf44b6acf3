//! The report's words and tables, which the terminal and the page both show.

use super::{
    Report,
    against::{Change, Comparison},
    figures::{count, share},
    peaks::PeakDistribution,
    summary::Summary,
};

/// Where the sections go. All the text is plain, and still to be escaped.
pub trait Sheet {
    /// The most rows of a list of clients.
    const MOST_ROWS: usize;

    fn heading(&mut self, text: &str);
    fn paragraph(&mut self, text: &str);
    fn note(&mut self, text: &str);
    fn table<const N: usize>(&mut self, heads: [&str; N], rows: Vec<[String; N]>);
    fn charts(&mut self, _distributions: &[(&str, &PeakDistribution)]) {}
}

pub fn period(report: &Report) -> String {
    match report.from.as_ref().zip(report.to.as_ref()) {
        Some((from, to)) => format!("from {from} to {to}"),
        None => "with no requests".into(),
    }
}

/// The headline figures, each with its name and a remark.
pub fn totals(report: &Report) -> [[String; 3]; 4] {
    let Summary { allowed, refused, refused_by: by, banned, .. } = &report.summary;
    let causes = [
        (by.limit, "over a limit"),
        (by.ban, "while banned"),
        (by.suspension, "while suspended"),
        (by.bad_request, "malformed"),
    ];
    let causes = causes.iter().filter(|(some, _)| *some > 0);
    let causes = causes.map(|(some, cause)| format!(", {} {cause}", count(*some)));
    let requests = allowed + refused;
    [
        ["Lines".into(), count(report.lines), format!("{} skipped", count(report.skipped))],
        ["Allowed".into(), count(*allowed), share(*allowed, requests)],
        [
            "Refused".into(),
            count(*refused),
            share(*refused, requests) + &causes.collect::<String>(),
        ],
        [
            "Banned".into(),
            count(banned.len() as u64),
            if banned.len() == 1 { "address" } else { "addresses" }.into(),
        ],
    ]
}

pub fn sections(report: &Report, sheet: &mut impl Sheet) {
    if !report.notes.is_empty() {
        sheet.heading("What this log cannot answer");
        report.notes.iter().for_each(|note| sheet.note(&note.text));
    }
    if let Some(comparison) = &report.against {
        against(&report.summary, comparison, sheet);
    }
    rules(&report.summary, sheet);
    peaks(&report.summary, sheet);
    clients(&report.summary, sheet);
    if report.skipped > 0 {
        sheet.heading("Skipped lines");
        let rows = report.skipped_lines.0.iter().flat_map(|(name, reason)| {
            reason.samples.iter().enumerate().map(|(index, sample)| {
                let [name, lines] = [name.to_string(), count(reason.lines)]
                    .map(|cell| if index == 0 { cell } else { String::new() });
                [name, lines, format!("{}:{}", sample.log, sample.line), sample.text.clone()]
            })
        });
        sheet.table(["Reason", "Lines", "Such as", "Text"], rows.collect());
    }
}

fn rules(summary: &Summary, sheet: &mut impl Sheet) {
    let rows = summary.rules.iter().filter(|rule| !summary.idle_rules.contains(&rule.name));
    let rows = rows.map(|rule| {
        let refused = rule.refused + rule.shadow_refused;
        let remark = match rule.mode.as_str() {
            _ if rule.exempt => " (exempt)",
            "shadow" => " (shadow)",
            _ => "",
        };
        let name = format!("{}{remark}", rule.name);
        [
            name,
            count(rule.matched),
            count(refused),
            share(refused, rule.matched),
            count(rule.clients as u64),
            count(rule.clients_refused as u64),
        ]
    });
    sheet.heading("Rules");
    list(
        sheet,
        ["Rule", "Matched", "Refused", "Share", "Clients", "Clients refused"],
        rows,
        usize::MAX,
    );
    if !summary.idle_rules.is_empty() {
        sheet.paragraph(&format!("Rules that matched nothing: {}.", summary.idle_rules.join(", ")));
    }
    if summary.allow_listed > 0 {
        sheet.paragraph(&format!("Requests from the allow list: {}.", count(summary.allow_listed)));
    }
    if summary.unmatched > 0 {
        let (some, samples) = (count(summary.unmatched), summary.unmatched_samples.join(", "));
        sheet.paragraph(&format!("Requests that matched no rule: {some}, such as {samples}"));
    }
}

fn peaks(summary: &Summary, sheet: &mut impl Sheet) {
    let distributions = summary
        .rules
        .iter()
        .flat_map(|rule| rule.peaks.iter().map(|distribution| (rule.name.as_str(), distribution)));
    let distributions: Vec<_> = distributions.collect();
    if distributions.is_empty() {
        return;
    }
    sheet.heading("Clients' peaks");
    sheet.paragraph("A peak is the most that a client attempted in one window, refused or not.");
    let rows = distributions.iter().map(|(rule, distribution)| {
        let [median, most, nearly_all, highest] = [
            distribution.median,
            distribution.spares_99,
            distribution.spares_99_9,
            distribution.highest,
        ]
        .map(count);
        [
            rule.to_string(),
            limit(distribution),
            count(distribution.clients_over as u64),
            median,
            most,
            nearly_all,
            highest,
        ]
    });
    sheet.table(
        ["Rule", "Limit", "Clients over", "Median", "Spares 99%", "Spares 99.9%", "Highest"],
        rows.collect(),
    );
    sheet.charts(&distributions);
}

pub fn limit(distribution: &PeakDistribution) -> String {
    match distribution.setting {
        "burst" => format!("burst of {} at {}", distribution.capacity, distribution.limit),
        _ => distribution.limit.to_string(),
    }
}

fn clients<S: Sheet>(summary: &Summary, sheet: &mut S) {
    let refused = summary.rules.iter().flat_map(|rule| {
        rule.most_refused.iter().take(S::MOST_ROWS / 2).map(|own| {
            [
                rule.name.clone(),
                own.client.clone(),
                count(own.refused),
                count(own.attempts),
                own.first_refused.clone(),
            ]
        })
    });
    let refused: Vec<_> = refused.collect();
    if !refused.is_empty() {
        sheet.heading("Refused most");
        sheet.table(["Rule", "Client", "Refused", "Attempts", "First refused"], refused);
    }
    if !summary.bans.is_empty() {
        sheet.heading("Would be banned");
        let rows = summary.bans.iter().map(|ban| {
            [
                ban.address.clone(),
                ban.first_at.clone(),
                ban.rule.clone(),
                count(ban.times),
                count(ban.refused),
            ]
        });
        list(
            sheet,
            ["Address", "First at", "Rule", "Bans", "Requests kept out"],
            rows,
            S::MOST_ROWS,
        );
    }
    if !summary.cases.is_empty() {
        sheet.heading("Cases that watches would open");
        let rows =
            summary.cases.iter().map(|case| [&case.user, &case.watch, &case.at].map(String::clone));
        list(sheet, ["Account", "Watch", "At"], rows, S::MOST_ROWS);
    }
}

fn against<S: Sheet>(summary: &Summary, comparison: &Comparison, sheet: &mut S) {
    let other = &comparison.other;
    sheet.heading(&format!("From {} to {}", other.policy, summary.policy));
    let figures = |own: &Summary| {
        [own.refused, own.refused_by.limit, own.refused_by.ban, own.banned.len() as u64]
    };
    let names = ["Refused", "Over a limit (429)", "While banned (403)", "Banned addresses"];
    let rows = names.into_iter().zip(figures(other)).zip(figures(summary)).map(
        |((name, before), after)| {
            let sign = ["-", "", "+"][(after.cmp(&before) as i8 + 1) as usize];
            [
                name.into(),
                count(before),
                count(after),
                format!("{sign}{}", count(after.abs_diff(before))),
            ]
        },
    );
    sheet.table(["Total", "Before", "After", "Change"], rows.collect());
    sheet.paragraph(&format!(
        "Requests: {} newly refused, {} no longer refused. Clients: {} refused more, {} less.",
        count(comparison.newly_refused),
        count(comparison.no_longer_refused),
        count(comparison.clients_refused_more as u64),
        count(comparison.clients_refused_less as u64),
    ));
    for (head, changes) in
        [("Refused more", &comparison.refused_more), ("Refused less", &comparison.refused_less)]
    {
        let rows = changes.iter().take(S::MOST_ROWS).map(|Change { client, before, after }| {
            [
                client.clone(),
                count(before.limit),
                count(after.limit),
                count(before.ban),
                count(after.ban),
            ]
        });
        list(
            sheet,
            [head, "429s before", "429s after", "403s before", "403s after"],
            rows,
            usize::MAX,
        );
    }
    for (head, addresses) in [
        ("Newly banned", &comparison.newly_banned),
        ("No longer banned", &comparison.no_longer_banned),
    ] {
        list(sheet, [head], addresses.iter().map(|address| [address.clone()]), S::MOST_ROWS);
    }
}

/// A table of up to `most` rows, unless there are none.
fn list<const N: usize>(
    sheet: &mut impl Sheet,
    heads: [&str; N],
    mut rows: impl Iterator<Item = [String; N]>,
    most: usize,
) {
    let shown: Vec<_> = rows.by_ref().take(most).collect();
    if !shown.is_empty() {
        sheet.table(heads, shown);
    }
    match rows.count() {
        0 => {}
        more => sheet.paragraph(&format!("And {} more, which --json lists.", count(more as u64))),
    }
}
