//! Who sent a request: its client address, and its user if a credential proves one.

mod auth;
mod clients;
mod jwt;
mod ranges;
mod vouch;

pub use auth::{ApiKeys, Auth, Digest, UserId, digest};
pub(crate) use clients::Step;
pub use clients::{CF_CONNECTING_IP, Client, Clients, Hop, X_FORWARDED_FOR, parse_address};
pub use jwt::{Jwt, JwtKeys, Token, TokenError};
pub use ranges::{CLOUDFLARE, Network, Ranges};
pub use vouch::{
    LONGEST_USER, OriginIdentity, Vouch, X_TOLLGATE_EXPECTS, X_TOLLGATE_SPENT,
    X_TOLLGATE_SUSPENDED, X_TOLLGATE_USER, user_list,
};
