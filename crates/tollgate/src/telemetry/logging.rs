//! Logs on standard error, written by a thread of their own so that a slow reader holds up no request.

use std::{
    io::{self, IsTerminal},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use clap::{Args, ValueEnum};
use tollgate_core::time::{Millis, SECOND};
use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct LogArgs {
    /// Lines for people, or one JSON object a line
    #[arg(long, env = "TOLLGATE_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: Format,
    /// error, warn, info or debug
    #[arg(long, env = "TOLLGATE_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: Level,
}

impl LogArgs {
    /// Dropping the guard writes out what is still queued.
    pub fn start(&self) -> WorkerGuard {
        self.start_with(Targets::new())
    }

    /// At `info`, leaves out the lines about single refused requests.
    pub fn start_without_refusals(&self) -> WorkerGuard {
        let level = if self.log_level == Level::INFO { Level::WARN } else { self.log_level };
        self.start_with(Targets::new().with_target("tollgate::telemetry::request_log", level))
    }

    fn start_with(&self, exceptions: Targets) -> WorkerGuard {
        let (writer, guard) =
            NonBlockingBuilder::default().buffered_lines_limit(4096).finish(io::stderr());
        let lines = fmt::layer().with_writer(writer).with_target(false);
        let colour = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(colour).boxed(),
            Format::Json => lines.json().flatten_event(true).boxed(),
        };
        // Libraries stay silent: their debug lines can quote headers.
        tracing_subscriber::registry()
            .with(lines)
            .with(exceptions.with_target("tollgate", self.log_level))
            .init();
        guard
    }
}

/// Keeps a flood of requests from becoming a flood of log lines.
pub struct Throttle {
    second: AtomicU64,
    lines: AtomicU64,
}

impl Throttle {
    const LINES_A_SECOND: u64 = 10;

    pub const fn new() -> Self {
        Self { second: AtomicU64::new(0), lines: AtomicU64::new(0) }
    }

    pub fn allows(&self, now: Millis) -> bool {
        if self.second.load(Relaxed) < now / SECOND {
            self.second.store(now / SECOND, Relaxed);
            self.lines.store(0, Relaxed);
        }
        self.lines.load(Relaxed) < Self::LINES_A_SECOND
            && self.lines.fetch_add(1, Relaxed) < Self::LINES_A_SECOND
    }
}
