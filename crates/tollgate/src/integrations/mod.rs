//! The outside services that a policy can name. None of them is called on the request path.

pub mod firewall;
pub mod http_client;
pub mod jwks;
pub mod mail;
pub mod webhooks;

/// The server's settings in force. A reload replaces them just before the limiter's policy, so a
/// task that the limiter wakes finds the new ones.
type CurrentConfig = tokio::sync::watch::Receiver<std::sync::Arc<crate::config::ServerConfig>>;
