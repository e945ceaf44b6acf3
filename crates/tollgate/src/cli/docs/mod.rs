//! `tollgate docs`: what a policy's callers need to know, ready to publish.

mod headers;
mod limits;
mod markdown;
mod openapi;
mod page;
mod wording;

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use self::wording::{Language, Wording};
use super::{
    DEFAULT_POLICY, ProfileArgs,
    output::{print, print_json},
};

#[derive(Args)]
pub struct Docs {
    /// The policy file
    #[arg(default_value = DEFAULT_POLICY, env = "TOLLGATE_POLICY")]
    policy: PathBuf,
    #[command(flatten)]
    profiles: ProfileArgs,
    /// The language to write in
    #[arg(long, value_enum, default_value = "en", ignore_case = true)]
    lang: Language,
    /// Print the 429 response and its headers as OpenAPI 3.1 components, in JSON
    #[arg(long)]
    openapi: bool,
}

impl Docs {
    pub fn run(self) -> anyhow::Result<()> {
        let policy = self.profiles.load_offline(&self.policy)?;
        let (published, words) = (policy.public_limits(), Wording::of(self.lang));
        let example = published.example.as_ref().context(
            "the policy enforces no limit, so there is nothing to publish: \
             shadow and off rules are left out",
        )?;
        if self.openapi {
            print_json(&openapi::document(&published, &example.refusal, &words)?)
        } else {
            print(&page::page(&published, example, &words))
        }
    }
}
