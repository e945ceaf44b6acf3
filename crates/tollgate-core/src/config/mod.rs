//! The policy file: reading it, checking it, and the result.
//!
//! Its text becomes a [`Document`], from which [`settings`] are read and compiled into a [`Policy`].

pub mod checks;
mod compile;
mod document;
mod environment;
mod error;
mod lint;
mod policy;
mod profiles;
pub mod scenarios;
#[cfg(feature = "schema")]
mod schema;
pub mod settings;
mod variables;

pub(crate) use self::lint::hidden_by;
#[cfg(feature = "schema")]
pub use self::schema::json_schema;
pub use self::{
    document::{Document, MAX_POLICY_SIZE},
    environment::Environment,
    error::{PolicyError, SettingError},
    policy::Policy,
    settings::{
        ban::BanSettings,
        mail,
        store_url::{RedisUrl, ServerAddress, StoreUrl, Topology},
        values::{List, Size, TrustedProxy},
    },
};
pub use crate::text::Secret;
