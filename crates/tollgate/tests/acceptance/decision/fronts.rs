//! Real nginx, Caddy and Traefik, running the files in `integrations/`.

use std::{
    fs,
    net::{SocketAddr, TcpStream},
    path::Path,
    process::Command,
};

use redis_servers::Port;
use tempfile::TempDir;

use crate::support::{
    client::{Answer, Call, call},
    eventually,
    gateway::{Gateway, Launch},
    origin::Origin,
    process::Process,
    programs::{ROOT, program},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Nginx,
    Caddy,
    Traefik,
}

/// A proxy in front of an origin, with the gateway that it asks.
pub struct Front {
    pub address: SocketAddr,
    pub gateway: Gateway,
    pub origin: Origin,
    _process: Process,
    _folder: TempDir,
    _port: Port,
}

impl Front {
    pub fn start(kind: Kind, policy: &str) -> Self {
        Self::with(kind, policy, Origin::start(), "")
    }

    /// `extra` goes into the site's block, or onto Traefik's command line.
    pub fn with(kind: Kind, policy: &str, origin: Origin, extra: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), Port::reserve());
        let gateway = Launch::deciding(policy).start();
        assert!(gateway.await_log("listening")["proxy"].is_null(), "the policy has a proxy");
        let address = SocketAddr::from(([127, 0, 0, 1], port.number));
        let name = format!("{kind:?}").to_lowercase();
        let copies = folder.path().join("tollgate");
        fs::create_dir(&copies).unwrap();
        for file in fs::read_dir(format!("{ROOT}/integrations/{name}")).unwrap().flatten() {
            let text = fs::read_to_string(file.path()).unwrap();
            let text = text.replace("127.0.0.1:8081", &gateway.address.to_string());
            fs::write(copies.join(file.file_name()), text).unwrap();
        }
        let mut command = program(&name);
        command.env_clear().env("HOME", folder.path()).current_dir(&folder);
        let configure = match kind {
            Kind::Nginx => nginx,
            Kind::Caddy => caddy,
            Kind::Traefik => traefik,
        };
        configure(&mut command, folder.path(), address, origin.address, extra);
        let mut process = Process::spawn(&mut command);
        eventually(&name, || {
            process.assert_running();
            TcpStream::connect(address).ok()
        });
        if kind == Kind::Traefik {
            // It listens before it has read its routes.
            eventually("routes", || (call("GET /ready").send(address).status == 200).then_some(()));
        }
        Self { address, gateway, origin, _process: process, _folder: folder, _port: port }
    }

    pub fn send(&self, call: &Call) -> Answer {
        call.send(self.address)
    }
}

fn nginx(command: &mut Command, folder: &Path, own: SocketAddr, origin: SocketAddr, extra: &str) {
    let temporary = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
        .map(|name| format!("{name}_temp_path temp;"))
        .concat();
    let (formats, extra): (String, String) =
        extra.split_inclusive('\n').partition(|line| line.starts_with("log_format"));
    let text = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
        http {{
            access_log off; {temporary} {formats}
            upstream origin {{ server {origin}; }}
            include tollgate/http.conf;
            server {{
                listen {own};
                include tollgate/server.conf;
                location / {{ client_max_body_size 8m; proxy_pass http://origin; }}
                {extra}
            }}
        }}"
    );
    fs::write(folder.join("nginx.conf"), text).unwrap();
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
}

fn caddy(command: &mut Command, folder: &Path, own: SocketAddr, origin: SocketAddr, extra: &str) {
    let text = format!(
        "{{
            admin off
        }}
        import tollgate/tollgate.caddy
        http://:{} {{
            bind 127.0.0.1
            import tollgate
            {}
            reverse_proxy {origin}
        }}",
        own.port(),
        extra.replace("ORIGIN", &origin.to_string()),
    );
    fs::write(folder.join("Caddyfile"), text).unwrap();
    command.arg("run");
}

fn traefik(command: &mut Command, folder: &Path, own: SocketAddr, origin: SocketAddr, extra: &str) {
    command.args(extra.split_whitespace());
    let text = format!(
        "http:
  routers:
    api: {{ rule: 'PathPrefix(`/`)', service: origin, middlewares: [tollgate@file] }}
    ready: {{ rule: 'Path(`/ready`)', priority: 100, service: ping@internal }}
  services:
    origin: {{ loadBalancer: {{ servers: [{{ url: 'http://{origin}' }}] }} }}"
    );
    fs::write(folder.join("tollgate/site.yml"), text).unwrap();
    command.arg(format!("--entryPoints.web.address={own}")).args([
        "--entryPoints.web.forwardedHeaders.trustedIPs=127.0.0.1",
        "--providers.file.directory=tollgate",
        "--ping.manualRouting=true",
        "--ping.entryPoint=web",
        "--global.checkNewVersion=false",
        "--global.sendAnonymousUsage=false",
    ]);
}
