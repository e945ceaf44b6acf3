//! Checks that settings of several tables need.

use std::path::Path;

use http::Uri;
use toml::Spanned;

pub use super::settings::{
    hosts::{host_and_port, is_loopback},
    values::is_unset,
};
use super::{Environment, SettingError};

/// Reads the file that a setting names.
pub fn read_file<T: AsRef<Path>>(
    path: &Spanned<T>,
    environment: &dyn Environment,
) -> Result<Vec<u8>, SettingError> {
    let name = path.get_ref().as_ref();
    environment
        .read(name)
        .map_err(|why| SettingError::at(path, format!("cannot read {}: {why}", name.display())))
}

/// Refuses a file that holds no PEM certificate.
pub fn check_certificate<T>(path: &Spanned<T>, pem: &[u8]) -> Result<(), SettingError> {
    let start = memchr::memmem::find(pem, b"-----BEGIN CERTIFICATE-----");
    start.map(drop).ok_or_else(|| SettingError::at(path, "this file holds no PEM certificate"))
}

/// Refuses a URL by which keys or tokens would leave this machine in clear.
pub fn check_secure_url(name: &str, url: &Spanned<String>) -> Result<(), SettingError> {
    let is_safe = url.get_ref().parse::<Uri>().is_ok_and(|uri| match uri.scheme_str() {
        Some("https") => true,
        Some("http") => uri.host().is_some_and(is_loopback),
        _ => false,
    });
    if is_safe || is_unset(url.get_ref()) {
        return Ok(());
    }
    Err(SettingError::at(
        url,
        format!("`{name}` must be an https:// URL\nhttp:// is accepted for this machine only"),
    ))
}
