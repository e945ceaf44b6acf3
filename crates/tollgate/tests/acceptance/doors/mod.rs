//! The ways in besides the proxy: the decision listener, the proxies that ask it, and the tower layer.

mod beside_proxy;
mod check;
pub mod fronts;
mod listener;
mod policies;
mod ready_files;
