//! The outside services that a policy can name. None of them is called on the request path.

pub mod firewall;
pub mod http_client;
pub mod jwks;
pub mod mail;
pub mod webhooks;
