//! The library's front ends: a tower layer for HTTP services, and direct checks for other work.

pub(crate) mod direct;
pub mod tower;
