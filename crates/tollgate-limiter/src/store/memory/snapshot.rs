//! The `counters` file.
//!
//! After [`MAGIC`] and a 32-bit version come frames, each a 32-bit length, a CRC-32 and that many
//! bytes, with all integers little-endian. The first frame is a [`Header`]. Each shard that holds
//! anything is then two: `Some(`[`ShardHeader`]`)`, and its entries followed by its overflow cells,
//! as 64-bit words. `None` ends the file. Headers are in the postcard format.

use std::{
    io::{self, Read, Write},
    sync::Arc,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tollgate_core::{
    algorithms::Limit,
    rules::MAX_TIERS,
    time::{LONGEST, Millis},
};

use super::{fingerprint::Seed, layout::Layout, store::MemoryStore, table::SHARDS};
use crate::support::{clock::Clock, read_error::ReadError};

const MAGIC: &[u8; 18] = b"tollgate counters\n";
const VERSION: u32 = 1;
/// A counter holds 42 bits of time. Past them, every window would seem to have ended.
const LATEST_START: Millis = (1 << 42) - LONGEST;

#[derive(Serialize, Deserialize)]
struct Header {
    seed: Seed,
    steady: Millis,
    unix_time: Millis,
}

#[derive(Serialize, Deserialize)]
struct ShardHeader {
    rule: String,
    shard: usize,
    limits: Vec<Limit>,
    cost: u32,
    overflow_words: usize,
}

pub(crate) fn write(store: &MemoryStore, clock: &Clock, out: &mut impl Write) -> io::Result<()> {
    out.write_all(MAGIC)?;
    out.write_all(&VERSION.to_le_bytes())?;
    let steady = clock.now();
    write_header(out, &Header { seed: store.seed, steady, unix_time: clock.unix_time(steady) })?;
    let (mut slots, mut bytes) = (Vec::new(), Vec::new());
    for (rule, table) in store.all_tables() {
        for index in 0..SHARDS {
            // A plain copy is all that happens under the lock.
            let shard = table.lock(index);
            if shard.slots.len() == 0 && shard.overflow.is_empty() {
                continue;
            }
            shard.slots.raw().clone_into(&mut slots);
            let (layout, overflow) = (shard.layout.clone(), shard.overflow.clone());
            drop(shard);

            bytes.clear();
            let entries = slots.chunks_exact(layout.width() + 1).filter(|entry| entry[0] != 0);
            entries
                .flatten()
                .chain(&overflow)
                .for_each(|word| bytes.extend_from_slice(&word.to_le_bytes()));
            let (limits, cost) = (layout.limits.clone(), layout.cost);
            write_header(
                out,
                &Some(ShardHeader {
                    rule: rule.clone(),
                    shard: index,
                    limits,
                    cost,
                    overflow_words: overflow.len(),
                }),
            )?;
            write_frame(out, &bytes)?;
        }
    }
    write_header(out, &None::<ShardHeader>)
}

/// Also moves `clock` onto the timeline of the saved counters.
pub(crate) fn read(mut input: impl Read, clock: &Clock) -> Result<MemoryStore, ReadError> {
    if read_array(&mut input)? != *MAGIC {
        return Err(ReadError::Damaged);
    }
    match u32::from_le_bytes(read_array(&mut input)?) {
        0 => return Err(ReadError::Damaged),
        VERSION => {}
        newer => return Err(ReadError::Newer(newer)),
    }
    let header: Header = read_header(&mut input)?;
    // Each save under a date that was set back moves the timeline on for good.
    let stopped_for = clock.unix_now().saturating_sub(header.unix_time);
    if header.steady.saturating_add(stopped_for) > LATEST_START {
        return Err(ReadError::Damaged);
    }
    let store = MemoryStore::with_seed(header.seed);
    while let Some(shard) = read_header(&mut input)? {
        restore(&store, shard, &read_frame(&mut input)?).ok_or(ReadError::Damaged)?;
    }
    clock.resume(header.steady, header.unix_time);
    Ok(store)
}

fn restore(store: &MemoryStore, header: ShardHeader, bytes: &[u8]) -> Option<()> {
    let is_usable = |limit: &Limit| {
        limit.amount > 0 && limit.capacity > 0 && (1..=LONGEST).contains(&limit.window)
    };
    if header.shard >= SHARDS
        || !(1..=MAX_TIERS).contains(&header.limits.len())
        || !header.limits.iter().all(is_usable)
    {
        return None;
    }
    let layout = Arc::new(Layout::new(header.limits, header.cost));
    let mut words: Vec<u64> =
        bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let overflow = words.split_off(words.len().checked_sub(header.overflow_words)?);
    if !overflow.len().is_multiple_of(layout.width()) {
        return None;
    }
    let table = store.table(&header.rule, &layout);
    table.lock(header.shard).restore(layout, &words, overflow, table.allocation());
    Some(())
}

fn write_header(out: &mut impl Write, header: &impl Serialize) -> io::Result<()> {
    write_frame(out, &postcard::to_stdvec(header).map_err(io::Error::other)?)
}

fn read_header<T: DeserializeOwned>(input: &mut impl Read) -> Result<T, ReadError> {
    postcard::from_bytes(&read_frame(input)?).map_err(|_| ReadError::Damaged)
}

fn write_frame(out: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_le_bytes())?;
    out.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
    out.write_all(bytes)
}

fn read_frame(input: &mut impl Read) -> Result<Vec<u8>, ReadError> {
    let length = u32::from_le_bytes(read_array(input)?);
    let checksum = u32::from_le_bytes(read_array(input)?);
    let mut bytes = Vec::new();
    input.take(length.into()).read_to_end(&mut bytes)?;
    let is_whole = bytes.len() == length as usize && crc32fast::hash(&bytes) == checksum;
    if is_whole { Ok(bytes) } else { Err(ReadError::Damaged) }
}

fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}
