//! `tollgate demo`: a sample API behind an example policy, with sample traffic.

mod example;
mod guide;
mod sample_api;
mod traffic;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::Context;
use clap::Args;
use jsonwebtoken::{EncodingKey, Header};
use serde_json::json;
use tollgate_limiter::PolicyFile;

use self::{example::Example, traffic::Traffic};
use super::DEFAULT_POLICY;
use crate::{
    admin::access,
    config::{FlagOverrides, Listen},
    server::{self, Source},
    telemetry::logging::LogArgs,
};

#[derive(Args)]
pub struct Demo {
    /// The policy to run
    #[arg(default_value = "hive", ignore_case = true)]
    example: Example,
    /// Where clients connect [default: 127.0.0.1:8080, or a free port]
    #[arg(long, env = "TOLLGATE_LISTEN", value_name = "ADDRESS")]
    listen: Option<Listen>,
    /// Where health checks, metrics and the admin API are served [default: 127.0.0.1:9090, or a free port]
    #[arg(long, env = "TOLLGATE_ADMIN", value_name = "ADDRESS")]
    admin: Option<Listen>,
    /// Play no sample traffic
    #[arg(long)]
    no_traffic: bool,
    #[command(flatten)]
    log: LogArgs,
}

impl Demo {
    pub fn run(self) -> anyhow::Result<()> {
        let folder = tempfile::Builder::new()
            .prefix("tollgate-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let path = folder.path().join(DEFAULT_POLICY);
        std::fs::write(&path, self.example.policy())?;

        let secret = access::random_secret()?;
        let key = EncodingKey::from_secret(secret.as_bytes())?;
        let token = token_for("42", &key)?;
        let traffic = (!self.no_traffic).then(|| Traffic::new(self.example, &key)).transpose()?;

        let upstream = sample_api::start().context("cannot start the sample API")?;
        let listen = self.listen.unwrap_or_else(|| port_if_free(8080));
        let admin = self.admin.unwrap_or_else(|| port_if_free(9090));
        let file = PolicyFile::new(&path).with_variable("JWT_AUTH_SECRET_KEY", &secret);
        let overrides = FlagOverrides {
            listen: vec![listen],
            upstream: Some(upstream),
            admin: Some(admin),
            ..FlagOverrides::default()
        };
        let state_dir = folder.path().join("state");
        // The sample traffic's refusals would push the guide off the screen.
        let _logs =
            if self.no_traffic { self.log.start() } else { self.log.start_without_refusals() };
        let source = Source { file, overrides, fixed_text: None };
        server::run(source, Some(state_dir.clone()), |addresses| {
            println!("{}", guide::things_to_try(self.example, addresses, &token));
            println!("{}", guide::commands_to_try(&addresses.proxy[0], &state_dir));
            println!(
                "Edit {} and save: it applies at once.\nCtrl-C stops the demo, and leaves nothing behind.\n",
                path.display()
            );
            if let Some(traffic) = traffic {
                // From any other address its X-Forwarded-For would not be believed, and it would
                // spend the user's own quota.
                match reachable(&addresses.proxy[0]).filter(|proxy| proxy.ip().is_loopback()) {
                    Some(proxy) => {
                        traffic.play(proxy);
                        println!("{}", traffic::DESCRIPTION);
                    }
                    None => println!("There is no sample traffic: it needs --listen on loopback."),
                }
            }
            println!("{}\n", guide::dashboard(&addresses.admin, &state_dir));
        })
    }
}

fn port_if_free(port: u16) -> Listen {
    let is_free = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    Listen::Tcp((Ipv4Addr::LOCALHOST, if is_free { port } else { 0 }).into())
}

fn token_for(user: &str, key: &EncodingKey) -> anyhow::Result<String> {
    let expiry = jsonwebtoken::get_current_timestamp() + 7 * 86_400;
    let claims = json!({ "exp": expiry, "data": { "user": { "id": user } } });
    Ok(jsonwebtoken::encode(&Header::default(), &claims, key)?)
}

/// Where this machine reaches a listener. `None` for a Unix socket.
fn reachable(url: &str) -> Option<SocketAddr> {
    url.strip_prefix("http://")?.parse().ok().map(crate::admin::address_file::connectable)
}
