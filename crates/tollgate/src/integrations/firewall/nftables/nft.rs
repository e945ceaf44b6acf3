//! Running the `nft` program.

use std::{io::ErrorKind, process::Stdio, time::Duration};

use anyhow::{Context, anyhow, bail};
use tokio::{io::AsyncWriteExt, process::Command, time::timeout};

/// Enough for the most bans that there can be.
const TIME_ALLOWED: Duration = Duration::from_secs(120);

const LONGEST_COMPLAINT: usize = 300;

pub async fn apply(script: &str) -> anyhow::Result<()> {
    run(&["-f", "-"], script).await.map(drop)
}

/// The table without its sets' elements.
pub async fn list_rules(table: &str) -> anyhow::Result<String> {
    run(&["--terse", "list", "table", "inet", table], "").await
}

async fn run(arguments: &[&str], input: &str) -> anyhow::Result<String> {
    let mut command = Command::new("nft");
    command.args(arguments).env("LC_ALL", "C").kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|why| match why.kind() {
        ErrorKind::NotFound => anyhow!("there is no `nft` program on the PATH: install nftables"),
        _ => anyhow!("cannot run `nft`: {why}"),
    })?;
    let mut stdin = child.stdin.take().expect("it is piped");
    let feed = async move { stdin.write_all(input.as_bytes()).await };
    let (fed, output) =
        timeout(TIME_ALLOWED, async { tokio::join!(feed, child.wait_with_output()) })
            .await
            .map_err(|_| anyhow!("`nft` did not finish in {} s", TIME_ALLOWED.as_secs()))?;
    let output = output.context("cannot wait for `nft`")?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        // The other lines quote the script.
        let complaint = stderr.lines().next().unwrap_or("it gave no reason");
        let complaint = &complaint[..complaint.floor_char_boundary(LONGEST_COMPLAINT)];
        if stderr.contains("Operation not permitted") {
            bail!("`nft` needs CAP_NET_ADMIN, as an ambient capability if not root: {complaint}");
        }
        bail!("`nft` failed ({}): {complaint}", output.status);
    }
    fed.context("`nft` did not read its script")?;
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
