//! A real nginx, on either side of the gateway.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
};

use redis_servers::Port;
use tempfile::TempDir;

use crate::support::{eventually, process::Process, programs::program};

pub struct Nginx {
    pub address: SocketAddr,
    _process: Process,
    _folder: TempDir,
    _port: Port,
}

impl Nginx {
    /// Takes directives for the `http` block, and for the one location.
    pub fn start(http: &str, location: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
        let address = SocketAddr::from(([127, 0, 0, 1], port.number));
        let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
            .map(|name| format!("{name}_temp_path temp;"))
            .concat();
        let text = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                access_log off; {temporary} {http}
                server {{ listen {address}; location / {{ {location} }} }}
            }}"
        );
        fs::write(folder.path().join("nginx.conf"), text).unwrap();
        let mut command = program("nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder.path());
        let mut process = Process::spawn(&mut command);
        eventually("nginx", || {
            process.assert_running();
            TcpStream::connect(address).ok()
        });
        Self { address, _process: process, _folder: folder, _port: port }
    }
}
