//! The `watches` file in the state folder: a format version, a checksum, then the records.

use std::io::Write;

use tollgate_core::time::Millis;

use super::{
    record::{FORMAT, Record},
    table::{Records, Table},
};
use crate::{
    StateError,
    state::{StateFolder, failed},
};

const FILE: &str = "watches";

pub(super) fn write(state: &StateFolder, table: &mut Table) -> Result<(), StateError> {
    if !table.is_unsaved {
        return Ok(());
    }
    let body = postcard::to_stdvec(&(table.instance, &table.records)).expect("writing to memory");
    state.replace(FILE, "save what the watches saw to", |file| {
        file.write_all(&FORMAT.to_le_bytes())?;
        file.write_all(&crc32fast::hash(&body).to_le_bytes())?;
        file.write_all(&body)
    })?;
    table.is_unsaved = false;
    Ok(())
}

/// A damaged file is kept aside.
pub(super) fn read(
    state: &StateFolder,
    table: &mut Table,
    waiting_since: Millis,
) -> Result<(), StateError> {
    let path = state.file(FILE);
    let bytes = match std::fs::read(&path) {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(()),
        bytes => bytes.map_err(failed("read", &path))?,
    };
    let saved: Option<(u64, Records)> = match version_and_body(&bytes) {
        Some((FORMAT, body)) => decode(body),
        Some((version, _)) if version > FORMAT => return Err(StateError::Newer { path, version }),
        _ => None,
    };
    let Some((instance, records)) = saved else {
        return state.set_aside(FILE, "the watches start afresh");
    };
    table.instance = instance;
    table.restore(records, waiting_since);
    Ok(())
}

/// Every format keeps this frame, so that the checksum tells a newer file from a damaged one.
fn version_and_body(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (version, rest) = bytes.split_first_chunk()?;
    let (checksum, body) = rest.split_first_chunk()?;
    (*checksum == crc32fast::hash(body).to_le_bytes()).then(|| (u32::from_le_bytes(*version), body))
}

fn decode(body: &[u8]) -> Option<(u64, Records)> {
    let saved: (u64, Records) = postcard::from_bytes(body).ok()?;
    saved.1.values().all(has_room_for_windows).then_some(saved)
}

/// Whether a window can be added to each of its times.
fn has_room_for_windows(record: &Record) -> bool {
    let logins = record.logins.iter().flat_map(|login| [login.since, login.seen]);
    let marks = record.tallies.iter().flat_map(|tally| &tally.marks).map(|mark| mark.at);
    let samples = record.tallies.iter().flat_map(|tally| &tally.samples).map(|(at, _)| *at);
    logins.chain(marks).chain(samples).all(|time| time < 1 << 63)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_that_would_overflow_is_damage() {
        let opens = |time| {
            let mut record = Record::default();
            record.see_login(1, time);
            let records = Records::from_iter([(Default::default(), record)]);
            decode(&postcard::to_stdvec(&(0u64, records)).unwrap()).is_some()
        };
        assert!(opens(1_800_000_000_000) && !opens(u64::MAX));
    }
}
