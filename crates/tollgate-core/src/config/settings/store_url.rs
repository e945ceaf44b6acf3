//! `store.url`. It may hold a password, so no error quotes it and it prints without one.

use std::{fmt, path::PathBuf, str::FromStr};

use percent_encoding::percent_decode_str;

use crate::{
    InvalidValue,
    text::{Secret, deserialize_from_str},
};

/// Where counters are kept.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum StoreUrl {
    /// In this process.
    #[default]
    Memory,
    /// In Redis or Valkey.
    Redis(RedisUrl),
}

/// How to reach Redis or Valkey.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RedisUrl {
    /// How the servers are arranged.
    pub topology: Topology,
    /// The server, or the Sentinels, or some of the Cluster's nodes.
    pub servers: Vec<ServerAddress>,
    /// Whether to connect with TLS.
    pub tls: bool,
    /// The name to log in with.
    pub username: Option<String>,
    /// The password in the URL.
    pub password: Option<Secret>,
    /// The number of the database.
    pub database: u16,
}

/// How Redis servers are arranged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Topology {
    /// One server.
    Single,
    /// A primary that Sentinels point to.
    Sentinel {
        /// The name under which the Sentinels know it.
        primary: String,
    },
    /// A Redis Cluster.
    Cluster,
}

/// Where one Redis server listens.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ServerAddress {
    /// A host and a port.
    Tcp(String, u16),
    /// A Unix socket.
    Unix(PathBuf),
}

const HELP: &str = "write memory, redis://HOST:6379, redis+sentinel://HOST,HOST/NAME or \
                    redis+cluster://HOST,HOST (rediss for TLS)";

impl FromStr for StoreUrl {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        if text.trim().eq_ignore_ascii_case("memory") {
            return Ok(Self::Memory);
        }
        parse_redis(text.trim())
            .map(Self::Redis)
            .map_err(|why| InvalidValue::new(format!("the store's URL {why}")).with_help(HELP))
    }
}

fn parse_redis(text: &str) -> Result<RedisUrl, &'static str> {
    let (scheme, rest) = text.split_once("://").ok_or("has no scheme")?;
    let scheme = scheme.to_ascii_lowercase();
    let (protocol, kind) = scheme.split_once('+').unwrap_or((&scheme, ""));
    let tls = match protocol {
        "redis" | "valkey" => false,
        "rediss" | "valkeys" => true,
        _ => return Err("has an unknown scheme"),
    };
    // The last `@`, so that a password needs no escaping but for `%`.
    let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
    let (username, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    if !username.is_empty() && !credentials.contains(':') {
        return Err("needs a colon before its password, as in redis://:PASSWORD@HOST");
    }
    let decoded = |text: &str| {
        (!text.is_empty()).then(|| percent_decode_str(text).decode_utf8_lossy().into_owned())
    };
    let (username, password) = (decoded(username), decoded(password).map(Secret::from));
    let mut url = RedisUrl {
        topology: Topology::Single,
        servers: Vec::new(),
        tls,
        username,
        password,
        database: 0,
    };
    if kind == "unix" && !tls && rest.starts_with('/') {
        url.servers.push(ServerAddress::Unix(rest.into()));
        return Ok(url);
    }
    if rest.contains(['?', '#']) {
        return Err("takes no options: set them in [store]");
    }

    let mut path = rest.trim_end_matches('/').split('/');
    let default_port = if kind == "sentinel" { 26379 } else { 6379 };
    let hosts = path.next().unwrap_or_default().split(',');
    url.servers = hosts
        .map(|host| server(host.trim(), default_port))
        .collect::<Option<_>>()
        .ok_or("has an invalid host or port")?;
    url.topology = match kind {
        "" if url.servers.len() > 1 => {
            return Err("names several servers, but neither Sentinel nor Cluster");
        }
        "" => Topology::Single,
        "cluster" => Topology::Cluster,
        "sentinel" => Topology::Sentinel {
            primary: path.next().ok_or("does not name the Sentinels' primary")?.to_owned(),
        },
        _ => return Err("has an unknown scheme"),
    };
    url.database =
        path.next().map_or(Ok(0), str::parse).map_err(|_| "has an invalid database number")?;
    if path.next().is_some() || url.topology == Topology::Cluster && url.database != 0 {
        return Err("has more in its path than this kind of server takes");
    }
    Ok(url)
}

fn server(text: &str, default_port: u16) -> Option<ServerAddress> {
    super::hosts::host_and_port(text, default_port)
        .map(|(host, port)| ServerAddress::Tcp(host, port))
}

impl fmt::Display for ServerAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tcp(host, port) if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp(host, port) => write!(f, "{host}:{port}"),
            Self::Unix(path) => path.display().fmt(f),
        }
    }
}

impl fmt::Display for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self::Redis(url) = self else { return f.write_str("memory") };
        let protocol = if url.tls { "rediss" } else { "redis" };
        let servers = url.servers.iter().map(ToString::to_string).collect::<Vec<_>>().join(",");
        match (&url.topology, &url.servers[..]) {
            (_, [ServerAddress::Unix(_)]) => write!(f, "redis+unix://{servers}"),
            (Topology::Single, _) => write!(f, "{protocol}://{servers}"),
            (Topology::Cluster, _) => write!(f, "{protocol}+cluster://{servers}"),
            (Topology::Sentinel { primary }, _) => {
                write!(f, "{protocol}+sentinel://{servers}/{primary}")
            }
        }?;
        if url.database == 0 { Ok(()) } else { write!(f, "/{}", url.database) }
    }
}

deserialize_from_str!(StoreUrl => "a store's URL in quotes");
