//! Commands that talk to a running instance.

pub mod account;
mod account_report;
pub mod audit;
pub mod ban;
mod ban_file;
pub mod case;
mod client;
mod instance;
pub mod usage;

use clap::Args;

use self::instance::Instance;
use super::output;

#[derive(Args)]
struct Remote {
    #[command(flatten)]
    instance: Instance,
    /// Print the report as JSON
    #[arg(long, global = true)]
    json: bool,
}

/// Who the audit trail names.
fn login_name() -> Option<String> {
    let variables = ["SUDO_USER", "USER", "LOGNAME"].into_iter();
    variables.filter_map(|name| std::env::var(name).ok()).find(|name| !name.is_empty())
}
