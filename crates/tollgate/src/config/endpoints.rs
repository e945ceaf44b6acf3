//! Where to listen and where to forward.

use std::{
    fmt,
    net::{Ipv4Addr, SocketAddr},
    path::PathBuf,
    str::FromStr,
};

use http::Uri;
use tollgate_core::{InvalidValue, config::checks::host_and_port, deserialize_from_str};

fn unix_path(text: &str) -> Option<PathBuf> {
    let path = text.strip_prefix("unix://").or(text.strip_prefix("unix:"))?;
    // A doubled first slash would be printed as `unix://`, which names another file.
    let path = path
        .strip_prefix('/')
        .map_or(path.to_owned(), |rest| format!("/{}", rest.trim_start_matches('/')));
    (!path.is_empty()).then(|| path.into())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listen {
    Tcp(SocketAddr),
    Unix(PathBuf),
}

impl Listen {
    pub(super) fn loopback(port: u16) -> Self {
        Self::Tcp((Ipv4Addr::LOCALHOST, port).into())
    }
}

impl FromStr for Listen {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        let local_port = || text.trim_prefix("localhost:").parse().ok();
        unix_path(text)
            .map(Self::Unix)
            .or_else(|| text.parse().ok().map(Self::Tcp))
            .or_else(|| local_port().map(Self::loopback))
            .ok_or_else(|| {
                InvalidValue::new(format!("`{text}` is not an address to listen on")).with_help(
                    "write 127.0.0.1:8080, 0.0.0.0:80, [::]:443 or unix:/run/tollgate.sock",
                )
            })
    }
}

impl fmt::Display for Listen {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(address) => address.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub address: UpstreamAddress,
    pub tls: bool,
    /// The origin's own name, for `Host`.
    pub authority: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpstreamAddress {
    Tcp { host: String, port: u16 },
    Unix(PathBuf),
}

impl FromStr for Upstream {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim();
        if let Some(path) = unix_path(text) {
            return Ok(Self {
                address: UpstreamAddress::Unix(path),
                tls: false,
                authority: "localhost".to_owned(),
            });
        }
        // The URL is not quoted back: it may hold a password.
        let unusable = |why| {
            InvalidValue::new(format!("the upstream {why}")).with_help(
                "write http://127.0.0.1:3000, https://origin.example or unix:/run/app.sock",
            )
        };
        let uri: Uri = text.parse().map_err(|_| unusable("is not a URL"))?;
        let tls = match uri.scheme_str().map(str::to_ascii_lowercase).as_deref() {
            Some("http") => false,
            Some("https") => true,
            _ => return Err(unusable("needs http:// or https://")),
        };
        let authority = uri.authority().filter(|authority| !authority.host().is_empty());
        let authority = authority.ok_or_else(|| unusable("has no host"))?;
        if authority.as_str().contains('@') {
            return Err(unusable("cannot hold a user name or password"));
        }
        if uri.path() != "/" || uri.query().is_some() {
            return Err(unusable("cannot have a path, because paths are forwarded unchanged"));
        }
        let (host, port) = host_and_port(authority.as_str(), if tls { 443 } else { 80 })
            .ok_or_else(|| unusable("has an invalid port"))?;
        Ok(Self {
            address: UpstreamAddress::Tcp { host, port },
            tls,
            authority: authority.to_string(),
        })
    }
}

impl fmt::Display for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.address {
            UpstreamAddress::Unix(path) => write!(f, "unix:{}", path.display()),
            UpstreamAddress::Tcp { .. } => {
                write!(f, "http{}://{}", if self.tls { "s" } else { "" }, self.authority)
            }
        }
    }
}

deserialize_from_str!(
    Listen => "an address in quotes, such as \"127.0.0.1:8080\"",
    Upstream => "a URL in quotes",
);
