//! Files for other programs: `tollgate schema`, `completions` and `man`.

use std::{fs, path::PathBuf};

use anyhow::Context;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{
    Cli,
    output::{print, print_json},
};

pub fn schema() -> anyhow::Result<()> {
    print_json(&crate::config::json_schema())
}

#[derive(Args)]
pub struct Completions {
    /// The shell that will read it
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "tollgate", &mut script);
        print(String::from_utf8(script)?.trim_end())
    }
}

#[derive(Args)]
pub struct Man {
    /// Where to put a page for each command, such as /usr/local/share/man/man1
    folder: PathBuf,
}

impl Man {
    pub fn run(self) -> anyhow::Result<()> {
        fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
            .with_context(|| format!("cannot write to {}", self.folder.display()))
    }
}
