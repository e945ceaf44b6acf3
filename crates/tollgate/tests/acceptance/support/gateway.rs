//! The `tollgate` binary, run in a folder of its own.

use std::{
    fs::{self, File},
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    sync::Arc,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{
    client::{Answer, Call, call},
    eventually,
};

/// The binary, deaf to the settings of whoever runs the tests.
pub fn tollgate(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tollgate"));
    command.env_clear().current_dir(folder);
    command
}

/// How to start a gateway. Starting it again is a restart, on the same files.
#[derive(Clone)]
pub struct Launch {
    folder: Arc<TempDir>,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Launch {
    /// With no policy file.
    pub fn bare(upstream: &str) -> Self {
        let variables = [
            ("TOLLGATE_UPSTREAM", upstream),
            ("TOLLGATE_LISTEN", "127.0.0.1:0"),
            ("TOLLGATE_ADMIN", "127.0.0.1:0"),
            ("TOLLGATE_LOG_FORMAT", "json"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        Self { folder: Arc::new(TempDir::new().unwrap()), arguments: Vec::new(), variables }
    }

    pub fn new(policy: &str, upstream: &str) -> Self {
        let launch = Self::bare(upstream);
        fs::write(launch.path("tollgate.toml"), policy).unwrap();
        launch
    }

    /// With the decision listener, and no proxy.
    pub fn deciding(policy: &str) -> Self {
        Self::new(policy, "")
            .without("TOLLGATE_UPSTREAM")
            .variable("TOLLGATE_DECISION", "127.0.0.1:0")
    }

    pub fn without(mut self, variable: &str) -> Self {
        self.variables.retain(|(name, _)| name != variable);
        self
    }

    pub fn arguments(mut self, arguments: &[&str]) -> Self {
        self.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn variable(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    /// A file in the gateway's folder. The policy is `tollgate.toml`.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn command(&self) -> Command {
        let mut command = tollgate(self.folder.path());
        command.arg("serve").args(&self.arguments).envs(self.variables.clone());
        command
    }

    pub fn start(&self) -> Gateway {
        let process =
            self.command().stderr(File::create(self.path("log")).unwrap()).spawn().unwrap();
        let unbound = SocketAddr::from(([127, 0, 0, 1], 0));
        let mut gateway =
            Gateway { launch: self.clone(), process, address: unbound, admin: unbound };
        let listening = eventually("the gateway to listen", || {
            assert!(gateway.process.try_wait().unwrap().is_none(), "the gateway exited");
            gateway.find_log("\"listening\"")
        });
        let address = |field: &str| {
            listening[field]
                .as_str()?
                .split(',')
                .find_map(|url| url.rsplit('/').next()?.parse().ok())
        };
        (gateway.address, gateway.admin) = (
            address("proxy").or(address("decision")).unwrap_or(unbound),
            address("admin").unwrap(),
        );
        gateway
    }
}

/// Killed when dropped.
pub struct Gateway {
    pub launch: Launch,
    /// The proxy's, or else the decision listener's.
    pub address: SocketAddr,
    pub admin: SocketAddr,
    process: Child,
}

impl Gateway {
    pub fn send(&self, call: &Call) -> Answer {
        call.send(self.address)
    }

    /// The statuses of `count` requests, one after another.
    pub fn statuses(&self, call: &Call, count: usize) -> Vec<u16> {
        (0..count).map(|_| self.send(call).status).collect()
    }

    /// The sum of the samples of a metric that have all these labels, written as `rule="login"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> u64 {
        let text = call("GET /metrics").send(self.admin).text();
        let samples = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        let samples = samples.filter(|line| labels.iter().all(|label| line.contains(label)));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.launch.path("log")).unwrap()
    }

    fn find_log(&self, text: &str) -> Option<Value> {
        self.log()
            .lines()
            .filter(|line| line.contains(text))
            .find_map(|line| serde_json::from_str(line).ok())
    }

    /// The first log line that holds `text`.
    #[track_caller]
    pub fn await_log(&self, text: &str) -> Value {
        eventually(text, || self.find_log(text))
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the gateway to exit", || self.process.try_wait().unwrap())
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("The gateway's log:\n{}", self.log());
        }
    }
}
