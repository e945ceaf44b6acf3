//! The tokens that let others reach an instance, and their files in the state folder.

use std::{
    fs::{self, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, ensure};
use tollgate_limiter::replace_file;

pub const TOKEN_VARIABLE: &str = "TOLLGATE_ADMIN_TOKEN";
pub const TOKEN_FILE: &str = "admin-token";
const READ_ONLY_TOKEN_VARIABLE: &str = "TOLLGATE_READ_ONLY_TOKEN";
const ORIGIN_TOKEN_VARIABLE: &str = "TOLLGATE_SITE_TOKEN";
const ORIGIN_TOKEN_FILE: &str = "site-token";

pub fn token_from_environment() -> anyhow::Result<Option<String>> {
    token_in_variable(TOKEN_VARIABLE)
}

pub fn saved_token(state_dir: &Path) -> anyhow::Result<Option<String>> {
    token_in_file(&state_dir.join(TOKEN_FILE))
}

/// There is no flag for a token, because any user can read a command line.
fn token_in_variable(name: &'static str) -> anyhow::Result<Option<String>> {
    let value = std::env::var_os(name).unwrap_or_default();
    usable_token(&value.to_string_lossy()).context(name)
}

fn token_in_file(path: &Path) -> anyhow::Result<Option<String>> {
    usable_token(&read(path)?.unwrap_or_default()).with_context(|| path.display().to_string())
}

fn usable_token(text: &str) -> anyhow::Result<Option<String>> {
    let token = text.trim();
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "a token can hold only ASCII letters, digits and punctuation"
    );
    Ok((!token.is_empty()).then(|| token.to_owned()))
}

/// What an instance demands.
pub struct Tokens {
    pub admin: String,
    pub read_only: Option<String>,
    /// The origin's, which opens `/v1/site` and nothing else.
    pub origin: String,
}

/// Call it with the state folder locked.
pub fn establish_tokens(state_dir: &Path) -> anyhow::Result<Tokens> {
    let admin = establish(state_dir, TOKEN_VARIABLE, TOKEN_FILE)?;
    let origin = establish(state_dir, ORIGIN_TOKEN_VARIABLE, ORIGIN_TOKEN_FILE)?;
    ensure!(
        admin != origin,
        "{ORIGIN_TOKEN_VARIABLE} must differ from the admin token, or the origin could use the whole admin API"
    );
    let read_only = token_in_variable(READ_ONLY_TOKEN_VARIABLE)?;
    ensure!(
        read_only.as_ref().is_none_or(|token| *token != admin && *token != origin),
        "{READ_ONLY_TOKEN_VARIABLE} must differ from the admin token and the site token"
    );
    Ok(Tokens { admin, read_only, origin })
}

fn establish(state_dir: &Path, variable: &'static str, file: &str) -> anyhow::Result<String> {
    if let Some(token) = token_in_variable(variable)? {
        return Ok(token);
    }
    if let Some(token) = token_in_file(&state_dir.join(file))? {
        // A copy from a backup may have lost its mode. A mounted secret may refuse the change.
        let _ = fs::set_permissions(state_dir.join(file), Permissions::from_mode(0o600));
        return Ok(token);
    }
    let token = random_secret()?;
    write(&state_dir.join(file), &token)?;
    Ok(token)
}

/// 256 random bits, in hexadecimal.
pub fn random_secret() -> anyhow::Result<String> {
    let mut random = [0; 32];
    getrandom::fill(&mut random)?;
    Ok(hex::encode(random))
}

pub(super) fn read(path: &Path) -> anyhow::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(why) if why.kind() == ErrorKind::NotFound => Ok(None),
        text => text.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

pub(super) fn write(path: &Path, line: &str) -> anyhow::Result<()> {
    replace_file(path, |file| writeln!(file, "{line}"))
        .with_context(|| format!("cannot write {}", path.display()))
}
