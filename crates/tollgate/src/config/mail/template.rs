//! The text of the email about a suspension.

use tollgate_core::{
    InvalidValue, printable,
    text::{Language, TemplatePiece, template},
    time::Millis,
};

const PLACEHOLDERS: [&str; 4] = ["account", "reason", "date", "contact"];

#[derive(Clone, Copy)]
pub struct Suspension<'a> {
    pub account: &'a str,
    pub reason: &'a str,
    /// A Unix time.
    pub since: Millis,
}

pub struct Email {
    /// One line, whatever the account and the reason hold.
    pub subject: String,
    pub body: String,
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    /// An index into `PLACEHOLDERS`.
    Placeholder(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Template {
    subject: Vec<Piece>,
    body: Vec<Piece>,
}

impl Template {
    pub fn built_in(language: Language) -> Self {
        let text: &[u8] = match language {
            Language::English => include_bytes!("suspended.en.txt"),
            Language::French => include_bytes!("suspended.fr.txt"),
        };
        Self::read(text).expect("a valid template")
    }

    pub fn read(bytes: &[u8]) -> Result<Self, InvalidValue> {
        let text = str::from_utf8(bytes).map_err(|_| {
            InvalidValue::new("the text is not UTF-8").with_help("save it as UTF-8")
        })?;
        let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
        let is_blank = |(_, line): &(usize, &str)| line.trim().is_empty();
        let mut lines = lines.skip_while(is_blank);
        let (number, first) = lines.next().unwrap_or_default();
        let subject = first
            .split_once(':')
            .filter(|(name, text)| name.trim().eq_ignore_ascii_case("subject") && text.trim() != "")
            .ok_or_else(|| {
                InvalidValue::new("there is no subject")
                    .with_help("begin with `Subject: …`, then a blank line and the text")
            })?;
        let mut body = Vec::new();
        for (number, line) in lines.skip_while(is_blank) {
            body.extend(pieces(number, &format!("{line}\n"))?);
        }
        if body.is_empty() {
            return Err(InvalidValue::new("there is no text after the subject"));
        }
        Ok(Self { subject: pieces(number, subject.1.trim())?, body })
    }

    pub fn fill(&self, language: Language, suspension: Suspension, contact: &str) -> Email {
        let (no_reason, date_format) = match language {
            Language::English => ("none given", "%Y-%m-%d at %H:%M UTC"),
            Language::French => ("non précisé", "%d/%m/%Y à %H:%M UTC"),
        };
        let since = jiff::Timestamp::from_millisecond(suspension.since as i64).unwrap_or_default();
        let reason = Some(suspension.reason.trim()).filter(|reason| !reason.is_empty());
        let reason: Vec<_> = reason.unwrap_or(no_reason).lines().map(one_line).collect();
        let values = [
            one_line(suspension.account),
            reason.join("\n"),
            since.strftime(date_format).to_string(),
            contact.to_owned(),
        ];
        let join = |pieces: &[Piece]| -> String {
            let texts = pieces.iter().map(|piece| match piece {
                Piece::Text(text) => text.as_str(),
                Piece::Placeholder(index) => &values[*index],
            });
            texts.collect()
        };
        Email { subject: one_line(&join(&self.subject)), body: join(&self.body) }
    }
}

fn one_line(text: &str) -> String {
    printable(&text.replace(['\r', '\n', '\t'], " "))
}

fn pieces(line_number: usize, line: &str) -> Result<Vec<Piece>, InvalidValue> {
    let found = template(line, &PLACEHOLDERS)
        .map_err(|why| why.prefixed(&format!("line {line_number} has")))?;
    let own = |piece| match piece {
        TemplatePiece::Text(text) => Piece::Text(text.to_owned()),
        TemplatePiece::Placeholder(index) => Piece::Placeholder(index),
    };
    Ok(found.into_iter().map(own).collect())
}
