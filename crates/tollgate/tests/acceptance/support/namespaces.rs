//! Running a test where it can change firewall rules without touching the machine's.

use std::{env, process::Command};

const INSIDE: &str = "TOLLGATE_TEST_IN_NAMESPACES";

/// Debian leaves the administrator's programs off a user's `PATH`.
pub fn search_path() -> String {
    format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default())
}

/// Proof of being in namespaces that this test made.
pub struct Isolated(());

/// Runs the calling test again as the first process of new network, mount and PID namespaces.
/// Its rules, mounts, files and processes all end with it.
pub fn isolated(test: impl FnOnce(&Isolated)) {
    if env::var_os(INSIDE).is_some() {
        assert_eq!(std::process::id(), 1, "{INSIDE} is set outside the test's namespaces");
        let inside = Isolated(());
        inside.run("mount -t tmpfs tmpfs /run && ip link set lo up");
        return test(&inside);
    }
    let name = std::thread::current().name().expect("a test's thread").to_owned();
    let mut command = Command::new("unshare");
    if !rustix::process::geteuid().is_root() {
        command.args(["--user", "--map-root-user"]);
    }
    command.args(["--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]);
    command.arg(env::current_exe().unwrap()).args(["--exact", &name, "--nocapture"]);
    command.env(INSIDE, "1").env("PATH", search_path()).env("TMPDIR", "/run");
    let output = command.output().expect("this test needs `unshare`, from util-linux");
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(stdout.contains("running 1 test"), "this needs root or user namespaces: {stderr}");
    assert!(output.status.success(), "{stdout}\n{stderr}");
}

impl Isolated {
    /// Runs a shell script that must succeed, and gives what it printed.
    #[track_caller]
    pub fn run(&self, script: &str) -> String {
        self.try_run(script).unwrap_or_else(|why| {
            panic!("`{script}` failed (scripts/test installs what the tests need): {why}")
        })
    }

    /// Makes this the only name in `/etc/hosts`, for this test's processes alone.
    pub fn resolve(&self, name: &str, address: &str) {
        self.run(&format!(
            "echo {address} {name} > /run/hosts && mount --bind /run/hosts /etc/hosts"
        ));
    }

    pub fn try_run(&self, script: &str) -> Result<String, String> {
        let output = Command::new("sh").args(["-ec", script]).output().unwrap();
        let printed =
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(printed) } else { Err(printed) }
    }
}
