//! The flags that give a client rates of its own.

use std::collections::BTreeMap;

use anyhow::{Context, Error, ensure};
use tollgate_core::algorithms::Rate;

pub fn tier_and_rate(text: &str) -> anyhow::Result<(String, Rate)> {
    let (tier, rate) = text.split_once('=').context("write TIER=RATE, such as read_min=600/min")?;
    Ok((tier.trim().to_owned(), rate.parse().map_err(Error::msg)?))
}

/// `--limit` and `--remove-limit`, as the API takes them.
pub fn limit_changes<'a>(
    given: &'a [(String, Rate)],
    removed: &'a [String],
) -> anyhow::Result<BTreeMap<&'a String, Option<&'a Rate>>> {
    let given = given.iter().map(|(tier, rate)| (tier, Some(rate)));
    let mut limits = BTreeMap::new();
    for (tier, rate) in given.chain(removed.iter().map(|tier| (tier, None))) {
        ensure!(limits.insert(tier, rate).is_none(), "the tier {tier:?} is named twice");
    }
    Ok(limits)
}
