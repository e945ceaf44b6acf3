//! The report as text for a terminal.

use tollgate_core::printable;

use super::{
    Report,
    tables::{self, Sheet},
};
use crate::text::table;

const LINE_WIDTH: usize = 96;

pub fn describe(report: &Report) -> String {
    let title = format!("Replay of {}, {}", report.summary.policy, tables::period(report));
    let totals = tables::totals(report);
    let width = totals.iter().map(|[_, figure, _]| figure.len()).max().unwrap_or(0);
    let totals =
        totals.map(|[name, figure, remark]| format!("{name:8} {figure:>width$}  {remark}"));
    let mut terminal = Terminal(printable(&title));
    terminal.indent(&totals.join("\n"));
    tables::sections(report, &mut terminal);
    terminal.0
}

struct Terminal(String);

impl Terminal {
    fn indent(&mut self, block: &str) {
        if self.0.lines().last().is_some_and(|line| line.starts_with(' ')) {
            self.0.push('\n');
        }
        block.lines().for_each(|line| self.0 += &format!("\n  {line}"));
    }
}

impl Sheet for Terminal {
    const MOST_ROWS: usize = 10;

    fn heading(&mut self, text: &str) {
        self.0 += &format!("\n\n{}", printable(text));
    }

    fn paragraph(&mut self, text: &str) {
        let mut lines: Vec<String> = Vec::new();
        for word in printable(text).split(' ') {
            match lines.last_mut().filter(|line| line.len() + word.len() < LINE_WIDTH) {
                Some(line) => *line += &format!(" {word}"),
                None => lines.push(word.into()),
            }
        }
        self.indent(&lines.join("\n"));
    }

    fn note(&mut self, text: &str) {
        self.paragraph(text);
    }

    fn table<const N: usize>(&mut self, heads: [&str; N], rows: Vec<[String; N]>) {
        let heads = heads.map(str::to_uppercase);
        self.indent(&table(heads.each_ref().map(String::as_str), rows.into_iter()));
    }
}
