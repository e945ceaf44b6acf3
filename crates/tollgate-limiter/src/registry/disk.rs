//! Events in SQLite, format 1. A write has reached the disk when it returns.

use std::{path::Path, sync::Arc};

use rusqlite::{Connection, ErrorCode, Params, params};
use tollgate_core::time::Millis;

use super::{Event, event::forget_before};

const VERSION: u32 = 1;

const SCHEMA: &str = "
    BEGIN;
    CREATE TABLE events (
        id TEXT PRIMARY KEY, subject TEXT NOT NULL, matters_until INTEGER NOT NULL, json TEXT NOT NULL
    );
    CREATE INDEX events_by_subject ON events (subject, id);
    CREATE INDEX events_by_end ON events (matters_until);
    CREATE TABLE strikes (network TEXT NOT NULL, at INTEGER NOT NULL);
    PRAGMA user_version = 1;
    COMMIT;
";

/// Made when first needed, so that a file without it is format 1 too.
const POSTS: &str = "CREATE TABLE IF NOT EXISTS posts (account TEXT NOT NULL, id TEXT NOT NULL)";

pub(crate) struct Disk(Connection);

pub(crate) enum OpenError {
    Damaged,
    Newer(u32),
    Other(rusqlite::Error),
}

impl From<rusqlite::Error> for OpenError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Damaged,
            _ => Self::Other(error),
        }
    }
}

impl Disk {
    pub fn in_memory() -> Self {
        let connection =
            Connection::open_in_memory().and_then(|new| new.execute_batch(SCHEMA).map(|()| new));
        Self(connection.expect("a database in memory"))
    }

    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let connection = Connection::open(path)?;
        let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > VERSION {
            return Err(OpenError::Newer(version));
        }
        if connection.pragma_query_value(None, "quick_check", |row| row.get::<_, String>(0))?
            != "ok"
        {
            return Err(OpenError::Damaged);
        }
        connection.pragma_update(None, "journal_mode", "WAL")?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        if version == 0 {
            connection.execute_batch(SCHEMA)?;
        }
        Ok(Self(connection))
    }

    /// Stores all the events or none, and says of each whether it was new.
    pub fn insert(&mut self, events: &[Arc<Event>]) -> rusqlite::Result<Vec<bool>> {
        let transaction = self.0.transaction()?;
        let mut insert =
            transaction.prepare_cached("INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?)")?;
        let is_new = events
            .iter()
            .map(|event| {
                Ok(insert.execute(params![
                    event.id,
                    event.subject(),
                    event.matters_until() as i64,
                    event.to_json()
                ])? > 0)
            })
            .collect::<rusqlite::Result<_>>()?;
        drop(insert);
        transaction.commit().map(|()| is_new)
    }

    fn select(
        &self,
        condition: &str,
        parameters: impl Params,
        mut is_wanted: impl FnMut(&Event) -> bool,
    ) -> rusqlite::Result<Vec<Event>> {
        let mut select =
            self.0.prepare_cached(&format!("SELECT json FROM events WHERE {condition}"))?;
        let rows = select.query_map(parameters, |row| {
            Ok(Event::from_json(row.get_ref(0)?.as_bytes()?).filter(&mut is_wanted))
        })?;
        rows.filter_map(Result::transpose).collect()
    }

    /// Of the bans that have ended, only the `most_ended` that matter longest.
    pub fn mattering(&self, now: Millis, most_ended: usize) -> rusqlite::Result<Vec<Event>> {
        let mut ended = 0;
        self.select("matters_until > ? ORDER BY matters_until DESC", [now as i64], |event| {
            ended += usize::from(event.is_ended_ban(now));
            ended <= most_ended || !event.is_ended_ban(now)
        })
    }

    /// Newest first, from just before the event with the id `before`.
    pub fn audit(
        &self,
        subject: Option<&str>,
        before: Option<&str>,
        limit: u32,
    ) -> rusqlite::Result<Vec<Event>> {
        // Sorts after any id.
        let before = before.unwrap_or("~");
        match subject {
            Some(subject) => self.select(
                "subject = ? AND id < ? ORDER BY id DESC LIMIT ?",
                params![subject, before, limit],
                |_| true,
            ),
            None => {
                self.select("id < ? ORDER BY id DESC LIMIT ?", params![before, limit], |_| true)
            }
        }
    }

    pub fn forget(&self, now: Millis) -> rusqlite::Result<()> {
        self.0
            .execute("DELETE FROM events WHERE matters_until < ?", [forget_before(now) as i64])
            .map(drop)
    }

    pub fn queue_post(&self, account: &str, case: &str) -> rusqlite::Result<()> {
        self.0.execute_batch(POSTS)?;
        self.0.execute("INSERT INTO posts VALUES (?, ?)", [account, case]).map(drop)
    }

    /// Each one's account and case, oldest first.
    pub fn posts(&self) -> rusqlite::Result<Vec<(String, String)>> {
        if !self.0.table_exists(None, "posts")? {
            return Ok(Vec::new());
        }
        let mut select = self.0.prepare("SELECT account, id FROM posts ORDER BY rowid")?;
        select.query_map([], |row| row.try_into())?.collect()
    }

    pub fn end_post<'a>(
        &self,
        account: &str,
        mut names: impl Iterator<Item = &'a String>,
    ) -> rusqlite::Result<()> {
        self.0.execute_batch(POSTS)?;
        let mut delete = self.0.prepare("DELETE FROM posts WHERE account = ? AND id = ?")?;
        names.try_for_each(|case| delete.execute([account, case]).map(drop))
    }

    pub fn keep_strikes(
        &mut self,
        strikes: impl Iterator<Item = (ipnet::IpNet, Millis)>,
    ) -> rusqlite::Result<()> {
        let transaction = self.0.transaction()?;
        transaction.execute("DELETE FROM strikes", [])?;
        for (network, at) in strikes {
            transaction
                .prepare_cached("INSERT INTO strikes VALUES (?, ?)")?
                .execute(params![network.to_string(), at as i64])?;
        }
        transaction.commit()?;
        // SQLite passes over a damaged journal in silence, so nothing is left in it at exit.
        let _ = self.0.pragma_update(None, "wal_checkpoint", "TRUNCATE");
        Ok(())
    }

    /// The strikes kept at the last shutdown, oldest first. They are handed out once.
    pub fn take_strikes(&mut self) -> rusqlite::Result<Vec<(ipnet::IpNet, Millis)>> {
        let strike = |row: &rusqlite::Row| {
            Ok(row.get::<_, String>(0)?.parse().ok().zip(Some(row.get::<_, i64>(1)? as Millis)))
        };
        let strikes: Vec<_> = self
            .0
            .prepare("SELECT network, at FROM strikes ORDER BY at")?
            .query_map([], strike)?
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        if !strikes.is_empty() {
            // On a full disk they stay, which is better than not starting.
            let _ = self.keep_strikes(std::iter::empty());
        }
        Ok(strikes)
    }
}
