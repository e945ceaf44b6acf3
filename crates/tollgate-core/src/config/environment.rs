//! The world outside the file.

use std::{
    io,
    path::{Path, PathBuf},
};

use super::settings::Settings;

/// The world outside the file, which the core cannot reach by itself.
pub trait Environment {
    /// The value of `${name}`.
    fn variable(&self, name: &str) -> Option<String>;

    /// Reads a file that the policy names.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// Where a path in the policy leads.
    fn resolve(&self, path: &Path) -> PathBuf {
        path.to_owned()
    }

    /// The profiles to lay over the file, in order.
    fn profiles(&self) -> &[String] {
        &[]
    }

    /// An offline command needs no secrets or addresses, so their variables may be unset.
    fn is_offline(&self) -> bool {
        false
    }

    /// Applies what outranks the file, such as command-line flags.
    fn adjust(&self, _settings: &mut Settings) {}
}

/// No variables, files or profiles.
impl Environment for () {
    fn variable(&self, _: &str) -> Option<String> {
        None
    }

    fn read(&self, _: &Path) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::NotFound.into())
    }
}
