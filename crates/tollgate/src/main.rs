//! The `tollgate` command.

mod admin;
mod cli;
mod config;
mod frontends;
mod integrations;
mod local_engine;
mod net;
mod replay;
mod server;
mod telemetry;
mod text;
mod upstream;

use std::process::ExitCode;

use clap::Parser;
use tollgate_core::{PolicyError, printable};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::Cli::parse().run().unwrap_or_else(|error| {
        match error.downcast_ref::<PolicyError>() {
            Some(mistake) => eprintln!("error: {mistake:#}"),
            None => {
                let lines: Vec<_> = format!("{error:#}").split('\n').map(printable).collect();
                eprintln!("error: {}", lines.join("\n"));
            }
        }
        ExitCode::FAILURE
    })
}
