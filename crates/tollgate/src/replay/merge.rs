//! Several logs as one stream of requests, in the order of their times.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashSet},
    fs,
    path::PathBuf,
};

use anyhow::{Context, bail};
use indicatif::{ProgressBar, ProgressStyle};
use tollgate_core::{
    Policy,
    time::{MINUTE, Millis},
};

use super::{
    formats::Parser,
    logged::{Contents, Converter, LoggedRequest},
    source::{Log, OUT_OF_ORDER, STANDARD_INPUT, Skipped, Source},
};

/// A line finds its place if it is no more than this many lines late.
const HELD: usize = 16 * 1024;
/// Fewer are held when they are large.
const MOST_HELD_BYTES: usize = 32 << 20;
/// A line that missed its place by more than this would be counted in the wrong windows.
const LATEST: Millis = MINUTE;

pub struct Input {
    pub logs: Vec<Log>,
    parser: Parser,
    trusts_users: bool,
    /// When each log begins, or 0 for one that cannot be read twice.
    starts: Vec<Millis>,
    /// Unknown if there is a pipe.
    bytes: Option<u64>,
}

/// What became of the lines.
pub struct ReadLogs {
    pub logs: Vec<Log>,
    pub skipped: Skipped,
    pub contents: Contents,
}

impl Input {
    /// Looks at the start of each file, so that it need not be open until its time comes.
    pub fn survey(paths: &[PathBuf], parser: Parser, trusts_users: bool) -> anyhow::Result<Self> {
        let (mut found, mut bytes, mut seen) = (Vec::new(), Some(0), HashSet::new());
        for path in paths {
            if !seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.clone())) {
                bail!("{path:?} is given twice, which would double its requests");
            }
            let file = (path != STANDARD_INPUT).then(|| fs::metadata(path)).transpose();
            let file = file
                .with_context(|| format!("cannot read {path:?}"))?
                .filter(|file| file.is_file());
            bytes = bytes.zip(file.as_ref()).map(|(sum, file)| sum + file.len());
            let mut start = None;
            if file.is_some() {
                let mut log = Log::new(path);
                let mut source = Source::open(0, &log, parser.clone(), &ProgressBar::hidden())?;
                start = source.read(
                    &mut log,
                    &mut Converter::new(&[], false),
                    &mut Skipped::default(),
                )?;
            }
            found.push((start.unwrap_or(0), path));
        }
        found.sort();
        let (starts, logs) = found.into_iter().map(|(start, path)| (start, Log::new(path))).unzip();
        Ok(Self { logs, parser, trusts_users, starts, bytes })
    }

    /// Gives `send` the requests, until it answers that it wants no more.
    pub fn read(
        self,
        policies: &[Policy],
        send: impl FnMut(Vec<LoggedRequest>) -> bool,
    ) -> anyhow::Result<ReadLogs> {
        let Self { mut logs, parser, trusts_users, starts, bytes } = self;
        let progress = progress_bar(bytes);
        let (mut converter, mut skipped) =
            (Converter::new(policies, trusts_users), Skipped::default());
        let mut sorter = Sorter::new(logs.len(), send);
        let mut sources: Vec<Option<Source>> = logs.iter().map(|_| None).collect();
        let mut turns: BinaryHeap<_> = starts.into_iter().zip(0usize..).map(Reverse).collect();
        while let Some(Reverse((_, index))) = turns.pop() {
            let source = match &mut sources[index] {
                Some(source) => source,
                closed => {
                    closed.insert(Source::open(index, &logs[index], parser.clone(), &progress)?)
                }
            };
            sorter.take(&mut source.batch);
            match source.read(&mut logs[index], &mut converter, &mut skipped)? {
                Some(earliest) => turns.push(Reverse((earliest, index))),
                None => sources[index] = None,
            }
            let next_turn = turns.peek().map_or(Millis::MAX, |Reverse((time, _))| *time);
            if !sorter.make_room(next_turn, &logs, &mut skipped) {
                break;
            }
        }
        sorter.release(0, &logs, &mut skipped);
        Ok(ReadLogs { logs, skipped, contents: converter.contents })
    }
}

/// It holds a number of requests, not a span of time, so that one wrong date upsets nothing.
struct Sorter<F> {
    held: Vec<LoggedRequest>,
    bytes: usize,
    /// For each log, the first line of the last batch that was taken from it.
    last_batches: Vec<u64>,
    /// A quiet log's last batch reaches hours past the other logs. Such requests take none of the
    /// room, or they would be sent before their time.
    ahead: usize,
    bytes_ahead: usize,
    /// The time of the last request that was sent.
    clock: Millis,
    send: F,
}

impl<F: FnMut(Vec<LoggedRequest>) -> bool> Sorter<F> {
    fn new(logs: usize, send: F) -> Self {
        let last_batches = vec![0; logs];
        Self { held: Vec::new(), bytes: 0, last_batches, ahead: 0, bytes_ahead: 0, clock: 0, send }
    }

    fn take(&mut self, batch: &mut Vec<LoggedRequest>) {
        if let Some(LoggedRequest { position, .. }) = batch.first() {
            self.last_batches[position.log] = position.line;
        }
        self.bytes += batch.iter().map(LoggedRequest::weight).sum::<usize>();
        self.held.append(batch);
    }

    fn is_full(&self) -> bool {
        self.held.len() >= 2 * HELD + self.ahead || self.bytes > MOST_HELD_BYTES + self.bytes_ahead
    }

    /// Sends the earlier half if it is full. `next_turn` is the earliest time in any log's next batch.
    fn make_room(&mut self, next_turn: Millis, logs: &[Log], skipped: &mut Skipped) -> bool {
        if self.is_full() {
            let ahead = self.held.iter().filter(|LoggedRequest { time, position, .. }| {
                *time > next_turn && position.line >= self.last_batches[position.log]
            });
            (self.ahead, self.bytes_ahead) =
                ahead.fold((0, 0), |(count, bytes), own| (count + 1, bytes + own.weight()));
        }
        !self.is_full() || self.release((self.held.len() + self.ahead) / 2, logs, skipped)
    }

    /// Sends all but the latest `keep`.
    fn release(&mut self, keep: usize, logs: &[Log], skipped: &mut Skipped) -> bool {
        self.held.sort_by_cached_key(|request| request.time);
        let too_late = self.held.partition_point(|request| request.time + LATEST < self.clock);
        for LoggedRequest { position, method, target, .. } in self.held.drain(..too_late) {
            let text = format!("{method} {}", target.path());
            skipped.add(OUT_OF_ORDER, &logs[position.log], position.line, text.as_bytes());
        }
        let mut kept = Vec::with_capacity(self.held.capacity());
        kept.extend(self.held.drain(self.held.len().saturating_sub(keep)..));
        let due = std::mem::replace(&mut self.held, kept);
        self.bytes = self.held.iter().map(LoggedRequest::weight).sum();
        self.clock = due.last().map_or(self.clock, |last| last.time.max(self.clock));
        (self.send)(due)
    }
}

/// Drawn only on a terminal, and erased when dropped.
fn progress_bar(bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{wide_bar} {bytes} of {total_bytes}, {eta} left"),
        None => (ProgressBar::no_length(), "{spinner} {bytes} read"),
    };
    bar.with_style(ProgressStyle::with_template(template).expect("a valid template"))
}
