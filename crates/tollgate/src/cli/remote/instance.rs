//! Finding a running instance, and its token.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;

use super::client::AdminClient;
use crate::{
    admin::{
        access::{self, TOKEN_FILE, TOKEN_VARIABLE},
        address_file::{AdminAddressFile, connectable},
    },
    cli::DEFAULT_POLICY,
    config::{Listen, Upstream},
    server::{DEFAULT_STATE_DIR, DefaultStateDir},
};

const DEFAULT_ADMIN: &str = "127.0.0.1:9090";
/// Where the systemd unit keeps its state.
const SERVICE_STATE_DIR: &str = "/var/lib/tollgate";

#[derive(Args)]
pub struct RemoteArgs {
    /// The admin listener, as HOST:PORT or unix:PATH [default: the one in the state folder]
    #[arg(long, global = true, env = "TOLLGATE_ADMIN", value_name = "ADDRESS", value_parser = endpoint)]
    admin: Option<Upstream>,
    /// The instance's state folder, which has its token unless TOLLGATE_ADMIN_TOKEN is set [default: tollgate-state, or else /var/lib/tollgate]
    #[arg(long, global = true, env = "TOLLGATE_STATE_DIR", value_name = "FOLDER")]
    state_dir: Option<PathBuf>,
    /// The policy that the instance serves, by which to find its default state folder
    #[arg(long, global = true, env = "TOLLGATE_POLICY", value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// Takes all that `serve --admin` does, since they share a variable, and host names and URLs too.
fn endpoint(text: &str) -> anyhow::Result<Upstream> {
    let url = match text.parse() {
        Ok(Listen::Tcp(address)) => format!("http://{}", connectable(address)),
        Err(_) if !text.contains("://") && text.contains(':') => format!("http://{}", text.trim()),
        _ => text.to_owned(),
    };
    url.parse().ok().context("write HOST:PORT, such as 127.0.0.1:9090, or unix:PATH")
}

impl RemoteArgs {
    pub fn client(&self) -> anyhow::Result<AdminClient> {
        let given_token = access::token_from_environment()?;
        // The service's token is never sent to another address, and one who has a token needs no
        // right to read its folder.
        let means_service = self.admin.is_none()
            && given_token.is_none()
            && !Path::new(DEFAULT_STATE_DIR).exists()
            && Path::new(SERVICE_STATE_DIR).exists();
        let default = if means_service { SERVICE_STATE_DIR } else { DEFAULT_STATE_DIR };
        let of_policy = || {
            let policy = self.policy.as_deref().unwrap_or(Path::new(DEFAULT_POLICY));
            DefaultStateDir::of(policy).ok()?.find().map(Path::to_owned)
        };
        let state_dir = self.state_dir.clone().or_else(of_policy).unwrap_or_else(|| default.into());
        let folder = state_dir.display();
        let address = match self.admin.clone() {
            Some(address) => address,
            None => match AdminAddressFile::read(&state_dir)? {
                Some(address) => endpoint(&address)?,
                None if given_token.is_some() => endpoint(DEFAULT_ADMIN).expect("an address"),
                None => bail!(
                    "no Tollgate is running on the state folder {folder}\n\
                     start `tollgate serve`, or give --state-dir or --policy, or --admin and {TOKEN_VARIABLE}"
                ),
            },
        };
        if let Some(token) = given_token {
            return AdminClient::new(address, token, TOKEN_VARIABLE.to_owned());
        }
        let token = access::saved_token(&state_dir)?.with_context(|| {
            format!(
                "there is no admin token in {folder}\nset {TOKEN_VARIABLE}, or give --state-dir"
            )
        })?;
        AdminClient::new(address, token, state_dir.join(TOKEN_FILE).display().to_string())
    }
}
