//! Summing strikes over all instances.

use std::collections::HashMap;

use futures_util::future::join_all;
use ipnet::IpNet;

use super::servers::Servers;
use crate::{Engine, Limiter, registry::network_name};

/// No rule's name has an `@`.
pub(super) fn key(engine: &Engine, network: IpNet) -> String {
    format!("{}:@strikes:{}", engine.policy().store().prefix.get_ref(), network_name(network))
}

/// Bans the networks whose sum has passed the threshold.
pub(super) async fn report(
    strikes: Vec<IpNet>,
    servers: &Servers,
    limiter: &Limiter,
) -> Result<(), String> {
    let engine = limiter.engine();
    let settings = &engine.policy().ban();
    let Some(threshold) = settings.threshold() else { return Ok(()) };
    let mut counts = HashMap::<IpNet, u32>::new();
    strikes.into_iter().for_each(|network| *counts.entry(network).or_default() += 1);
    let virtual_time = if limiter.clock().is_virtual() { limiter.clock().now() } else { 0 };
    let reports = counts.into_iter().map(async |(network, count)| {
        let key = key(&engine, network);
        // Each instance has counted its own.
        if !servers.reaches(&key) {
            return Ok(());
        }
        let mut report = redis::cmd("EVAL");
        report
            .arg(include_str!("strikes.lua"))
            .arg(1)
            .arg(&key)
            .arg(count)
            .arg(threshold.amount)
            .arg(threshold.window)
            .arg(virtual_time);
        if servers.query(&key, &report).await? {
            limiter.0.registry.sentence(network, settings, limiter.unix_now());
        }
        Ok(())
    });
    join_all(reports).await.into_iter().collect()
}
