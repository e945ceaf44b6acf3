//! Cases, for people to read.

use crate::{
    admin::wire::{CaseSummary, CaseView, ChangeRecord, variant_name},
    cli::output::{printable, table, time},
};

pub fn summaries<'a>(cases: impl Iterator<Item = &'a CaseSummary>) -> String {
    let row = |case: &CaseSummary| {
        [
            case.id.clone(),
            time(&case.opened_at),
            case.account.clone(),
            case.watch.clone(),
            variant_name(case.status),
            case.summary.clone(),
        ]
    };
    table(["CASE", "OPENED", "ACCOUNT", "WATCH", "STATUS", "SUMMARY"], cases.map(row))
}

pub fn describe(CaseView { head, evidence, decision, notes }: &CaseView) -> String {
    let decision = decision.as_ref().map(|change| format!(" {}", describe_change(change)));
    let mut lines = vec![
        format!("Case {}, on account {}", head.id, head.account),
        format!("Opened at {} by the watch {}", time(&head.opened_at), head.watch),
        format!("Status: {}{}", variant_name(head.status), decision.unwrap_or_default()),
        String::new(),
        head.summary.clone(),
        format!("From {} to {}", time(&evidence.from), time(&evidence.to)),
    ];
    lines.extend(evidence.counts.iter().map(|(name, count)| format!("  {name}: {count}")));
    lines.extend((!evidence.samples.is_empty()).then(|| "Sample requests".to_owned()));
    lines.extend(evidence.samples.iter().map(|sample| format!("  {sample}")));
    for note in notes {
        lines.extend([String::new(), format!("Note at {} by {}", time(&note.at), note.by)]);
        lines.extend(note.text.lines().map(|line| format!("  {line}")));
    }
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

pub fn describe_change(ChangeRecord { at, by, reason }: &ChangeRecord) -> String {
    let colon = if reason.is_empty() { "" } else { ": " };
    printable(&format!("at {} by {by}{colon}{reason}", time(at)))
}
