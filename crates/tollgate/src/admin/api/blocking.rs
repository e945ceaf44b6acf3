/// For work that waits on the disk, which must not hold up health checks and reloads.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    tokio::task::spawn_blocking(work).await.expect("a handler does not panic")
}
