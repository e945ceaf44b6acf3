//! Checking `[auth.jwt]`.

use jsonwebtoken::Algorithm;
use toml::Spanned;

use crate::{
    config::{
        Environment, List, SettingError,
        checks::{check_secure_url, read_file},
        settings,
        settings::values::is_unset,
    },
    identity::{Jwt, JwtKeys},
    text::suggest,
};

const ALGORITHMS: &[&str] = &[
    "HS256", "HS384", "HS512", "RS256", "RS384", "RS512", "PS256", "PS384", "PS512", "ES256",
    "ES384", "EdDSA",
];

pub(super) fn jwt(
    table: Spanned<settings::Jwt>,
    environment: &dyn Environment,
) -> Result<Jwt, SettingError> {
    let settings = table.get_ref();
    let keys = match (&settings.secret, &settings.public_key, &settings.jwks_url) {
        (Some(secret), None, None) => JwtKeys::from_secret(secret.get_ref().reveal().as_bytes())
            .ok_or_else(|| SettingError::at(secret, "the secret is empty"))?,
        (None, Some(key), None) => public_key(key, environment)?,
        (None, None, Some(url)) => {
            check_secure_url("jwks_url", url)?;
            if settings.audience.is_none() {
                let text = "these keys may sign other services' tokens too\nset `audience` to this API's, or to [] to accept any";
                return Err(SettingError::at(url, text));
            }
            JwtKeys::default()
        }
        _ => {
            return Err(SettingError::at(
                &table,
                "[auth.jwt] needs exactly one of `secret`, `public_key` and `jwks_url`",
            ));
        }
    };
    let algorithms =
        settings.algorithms.as_ref().map(|names| algorithms(names, &keys)).transpose()?;
    let settings = table.into_inner();
    Ok(Jwt {
        keys,
        jwks_url: settings.jwks_url.map(Spanned::into_inner),
        algorithms: algorithms.unwrap_or_default(),
        user_claim: settings.user_claim.unwrap_or_else(|| "sub".to_owned()),
        issuers: settings.issuer.0,
        audiences: settings.audience.unwrap_or_default().0,
    })
}

/// The name of a PEM file, or the PEM text itself.
fn public_key(
    key: &Spanned<String>,
    environment: &dyn Environment,
) -> Result<JwtKeys, SettingError> {
    let pem = match key.get_ref() {
        text if is_unset(text) => return Ok(JwtKeys::default()),
        text if text.contains("-----BEGIN") => text.clone().into_bytes(),
        _ => read_file(key, environment)?,
    };
    let is_private = memchr::memmem::find(&pem, b"PRIVATE KEY").is_some();
    JwtKeys::from_pem(&pem).filter(|_| !is_private).ok_or_else(|| {
        SettingError::at(key, "this is not an RSA, EC or Ed25519 public key in PEM form\nopenssl pkey -in private.pem -pubout prints one")
    })
}

fn algorithms(
    names: &Spanned<List<String>>,
    keys: &JwtKeys,
) -> Result<Vec<Algorithm>, SettingError> {
    let algorithm = |name: &String| {
        let known = ALGORITHMS.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
        match known.and_then(|known| known.parse().ok()) {
            Some(algorithm) if keys.fit(algorithm) => Ok(algorithm),
            Some(_) => Err(format!("{name} cannot be verified with this kind of key")),
            None => Err(format!("unknown algorithm `{name}`\n{}", suggest(name, ALGORITHMS))),
        }
    };
    let set = names.get_ref().0.iter().filter(|name| !is_unset(name));
    set.map(algorithm).collect::<Result<_, _>>().map_err(|text| SettingError::at(names, text))
}
