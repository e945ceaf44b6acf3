//! One log, read a few requests at a time, with every line accounted for.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use indicatif::ProgressBar;
use serde::Serialize;
use tollgate_core::redact::redacted;

use super::{
    formats::{Parser, Skip},
    lines::{LONGEST_LINE, Lines},
    logged::{Converter, LinePosition, LoggedRequest},
};

pub const STANDARD_INPUT: &str = "-";
const BATCH: usize = 64;
const SAMPLES: usize = 3;
/// A log with this many lines and none in a known format is not read to its end.
const PATIENCE: u64 = 10_000;

pub const OUT_OF_ORDER: &str = "too far out of order";

#[derive(Serialize)]
pub struct Log {
    #[serde(skip)]
    pub path: PathBuf,
    pub name: String,
    pub format: Option<&'static str>,
    /// Those that are not blank.
    pub lines: u64,
    pub blank_lines: u64,
}

impl Log {
    pub fn new(path: &Path) -> Self {
        let name = if path == STANDARD_INPUT {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        Self { path: path.into(), name, format: None, lines: 0, blank_lines: 0 }
    }
}

/// The lines that were not replayed, by reason.
#[derive(Default, Serialize)]
pub struct Skipped(pub BTreeMap<&'static str, SkippedLines>);

#[derive(Default, Serialize)]
pub struct SkippedLines {
    pub lines: u64,
    pub samples: Vec<SkippedLine>,
}

#[derive(Serialize)]
pub struct SkippedLine {
    pub log: String,
    pub line: u64,
    pub text: String,
}

impl Skipped {
    pub fn add(&mut self, reason: &'static str, log: &Log, line: u64, text: &[u8]) {
        let reason = self.0.entry(reason).or_default();
        reason.lines += 1;
        if reason.samples.len() < SAMPLES {
            reason.samples.push(SkippedLine { log: log.name.clone(), line, text: redacted(text) });
        }
    }
}

pub struct Source {
    index: usize,
    lines: Lines,
    parser: Parser,
    /// Kept until a line shows that the format is known.
    first_line: Option<String>,
    is_known: bool,
    pub batch: Vec<LoggedRequest>,
}

impl Source {
    pub fn open(
        index: usize,
        log: &Log,
        parser: Parser,
        progress: &ProgressBar,
    ) -> anyhow::Result<Self> {
        let lines = match log.path == Path::new(STANDARD_INPUT) {
            true => Lines::new(progress.wrap_read(io::stdin())),
            false => File::open(&log.path).and_then(|file| Lines::new(progress.wrap_read(file))),
        };
        let lines = lines.with_context(|| format!("cannot read {:?}", log.name))?;
        Ok(Self { index, lines, parser, first_line: None, is_known: false, batch: Vec::new() })
    }

    /// Fills the batch, and gives its earliest time. `None` at the end of the log.
    pub fn read(
        &mut self,
        log: &mut Log,
        converter: &mut Converter,
        skipped: &mut Skipped,
    ) -> anyhow::Result<Option<u64>> {
        while self.batch.len() < BATCH && (self.is_known || log.lines < PATIENCE) {
            let number = log.lines + log.blank_lines + 1;
            let line = self.lines.next();
            let line =
                line.with_context(|| format!("cannot read {:?} at line {number}", log.name))?;
            let Some(whole) = line else { break };
            // Files that were joined have a byte-order mark in the middle.
            let line = whole.trim_prefix(b"\xef\xbb\xbf").trim_ascii();
            let is_overlong = whole.len() > LONGEST_LINE;
            if line.is_empty() && !is_overlong {
                log.blank_lines += 1;
                continue;
            }
            log.lines += 1;
            let parsed =
                if is_overlong { Err(Skip::UnknownFormat) } else { self.parser.parse(line) };
            self.is_known |= matches!(parsed, Ok(_) | Err(Skip::NoRequest));
            let reason = match &parsed {
                Ok(entry) => {
                    match converter.convert(entry, LinePosition { log: self.index, line: number }) {
                        Some(request) => {
                            log.format.get_or_insert_with(|| entry.format.as_str());
                            self.batch.push(request);
                            continue;
                        }
                        None => "not an HTTP request",
                    }
                }
                Err(_) if is_overlong => "longer than 1 MiB",
                Err(Skip::NoRequest) => "not an HTTP request",
                Err(Skip::UnknownFormat) => "not an access log's line",
                Err(Skip::NoAddress) => "no client address",
                Err(Skip::NoTime) => "no readable time",
            };
            self.first_line
                .get_or_insert_with(|| format!("Line {number} ({reason}):\n  {}", redacted(line)));
            skipped.add(reason, log, number, line);
        }
        if let Some(line) = self.first_line.as_ref().filter(|_| !self.is_known) {
            bail!(
                "the format of {:?} is unknown. {line}\n\
                 Common, combined, Caddy, Traefik and AWS ALB logs are read as they are, plain or in gzip.\n\
                 For any other, --log-format takes the nginx log_format that describes its lines.",
                log.name
            );
        }
        Ok(self.batch.iter().map(|request| request.time).min())
    }
}
