//! The tower layer, in real frameworks.

mod in_axum;
mod mishaps;
mod on_sockets;

fn run(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test);
}
