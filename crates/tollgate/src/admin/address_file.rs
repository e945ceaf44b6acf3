//! The file in the state folder that tells commands where an instance listens.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    path::{Path, PathBuf},
};

use super::access::{read, write};
use crate::config::Listen;

const ADDRESS_FILE: &str = "admin-address";

/// Tells commands where the admin listener is, until it is dropped.
pub struct AdminAddressFile {
    path: PathBuf,
    /// The lock ends with the process, even one that is killed and leaves the file behind.
    _locked: File,
}

impl AdminAddressFile {
    pub fn create(state_dir: &Path, bound: &Listen) -> anyhow::Result<Self> {
        let address = match bound {
            Listen::Unix(path) => Listen::Unix(std::path::absolute(path)?),
            Listen::Tcp(address) => Listen::Tcp(connectable(*address)),
        };
        let path = state_dir.join(ADDRESS_FILE);
        write(&path, &address.to_string())?;
        let locked = File::options().append(true).open(&path)?;
        locked.lock()?;
        Ok(Self { path, _locked: locked })
    }

    pub fn read(state_dir: &Path) -> anyhow::Result<Option<String>> {
        let path = state_dir.join(ADDRESS_FILE);
        // Another program may have a dead instance's port by now, and must not be sent the token.
        let is_stale = File::open(&path).is_ok_and(|file| file.try_lock_shared().is_ok());
        if is_stale { Ok(None) } else { read(&path) }
    }
}

impl Drop for AdminAddressFile {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// A listener on every interface is reached through loopback.
pub fn connectable(address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => address,
        SocketAddr::V4(_) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        SocketAddr::V6(_) => (Ipv6Addr::LOCALHOST, address.port()).into(),
    }
}
