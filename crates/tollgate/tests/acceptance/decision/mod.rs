//! The decision listener, and the proxies that ask it.

mod beside_proxy;
mod check;
pub mod fronts;
mod listener;
mod policies;
mod ready_files;
