//! `tollgate replay`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    ProfileArgs,
    output::{print, print_json},
    wrong_usage,
};
use crate::replay::{
    Destination, Input, REFUSAL_START,
    formats::{Parser, Template},
    html, replay, terminal,
};

#[derive(Args)]
pub struct Replay {
    policy: PathBuf,
    /// Access logs, plain or in gzip, in any order; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Show what changes on going from this other policy to POLICY
    #[arg(long, value_name = "OTHER")]
    against: Option<PathBuf>,
    /// Profiles to lay over the other policy
    #[arg(long, requires = "against", value_delimiter = ',', value_name = "NAMES")]
    against_profile: Vec<String>,
    /// The nginx log_format of the lines, alone or as the whole directive
    #[arg(long, value_name = "FORMAT")]
    log_format: Option<Template>,
    /// Believe the log's user names, which nginx writes without checking them
    #[arg(long)]
    trust_users: bool,
    #[command(flatten)]
    profiles: ProfileArgs,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also write the report as one page with charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write each refused request, as a line of JSON
    #[arg(long, value_name = "FILE")]
    refusals: Option<PathBuf>,
}

impl Replay {
    pub fn run(self) -> anyhow::Result<()> {
        let mut policies = vec![self.profiles.load_offline(&self.policy)?];
        let mut names = vec![name(&self.policy, &self.profiles.profile)];
        if let Some(other) = &self.against {
            policies
                .push(ProfileArgs { profile: self.against_profile.clone() }.load_offline(other)?);
            names.push(name(other, &self.against_profile));
        }
        protect("--html", self.html.as_deref(), html::START);
        protect("--refusals", self.refusals.as_deref(), REFUSAL_START);
        let input = Input::survey(&self.logs, Parser::new(self.log_format), self.trust_users)?;
        let page = self.html.as_deref().map(Destination::open).transpose()?;
        let mut refusals = self.refusals.as_deref().map(Destination::open).transpose()?;
        if page.as_ref().zip(refusals.as_ref()).is_some_and(|(one, other)| one.is_same_file(other))
        {
            wrong_usage("replay", "--html and --refusals name the same file");
        }

        let draft = refusals.as_mut().map(|file| &mut file.draft as _);
        let report = replay(&policies, &names, input, draft)?;
        refusals.map_or(Ok(()), |file| file.finish(""))?;
        page.map_or(Ok(()), |file| file.finish(&html::page(&report)))?;
        if self.json { print_json(&report) } else { print(&terminal::describe(&report)) }
    }
}

/// `--html access.log*` would otherwise erase a log. Only an earlier report is written over.
fn protect(flag: &str, path: Option<&Path>, start: &str) {
    if let Some(path) = path.filter(|path| Destination::holds_something_else(path, start)) {
        wrong_usage(
            "replay",
            &format!("{flag} would overwrite {path:?}, which is not an earlier report"),
        );
    }
}

fn name(path: &Path, profiles: &[String]) -> String {
    match profiles {
        [] => path.display().to_string(),
        _ => format!("{} ({})", path.display(), profiles.join(", ")),
    }
}
