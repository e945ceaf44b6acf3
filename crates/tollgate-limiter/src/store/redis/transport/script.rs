//! Calls to a Lua script that does nothing once its deadline has passed.
//!
//! The first argument is the deadline and a virtual time, as little-endian doubles. The reply
//! starts with the server's time (a double) and whether the call was in time (a byte).

use tollgate_core::time::Millis;

use super::slots::slot;

pub(crate) struct Script {
    source: &'static str,
    sha: String,
}

impl Script {
    pub fn new(source: &'static str) -> Self {
        Self { source, sha: redis::Script::new(source).get_hash().to_owned() }
    }
}

/// One run of the script.
#[derive(Default)]
pub(crate) struct Call {
    /// Back to back, each ending at its entry in `key_ends`.
    pub keys: Vec<u8>,
    pub key_ends: Vec<usize>,
    /// The second argument.
    pub body: Vec<u8>,
    pub more_arguments: Vec<Vec<u8>>,
}

impl Call {
    /// A call that is only ever sent too late, and so touches nothing.
    pub fn probe(key: Option<&str>) -> Self {
        Self {
            keys: key.unwrap_or_default().into(),
            key_ends: key.map(str::len).into_iter().collect(),
            ..Self::default()
        }
    }

    /// The Cluster slot of a call whose keys share one.
    pub fn slot(&self) -> usize {
        slot(&self.keys[..self.key_ends.first().copied().unwrap_or(0)])
    }

    /// The script does nothing after `not_after`, on the server's clock. It counts at
    /// `virtual_time` if there is one.
    pub fn command(
        &self,
        script: &Script,
        with_source: bool,
        not_after: Millis,
        virtual_time: Option<Millis>,
    ) -> redis::Cmd {
        let mut command = redis::Cmd::with_capacity(
            self.key_ends.len() + 8,
            self.keys.len() + self.body.len() + 256,
        );
        if with_source {
            command.arg("EVAL").arg(script.source)
        } else {
            command.arg("EVALSHA").arg(&script.sha)
        };
        command.arg(self.key_ends.len());
        self.key_ends.iter().fold(0, |start, end| {
            command.arg(&self.keys[start..*end]);
            *end
        });
        let times = [not_after, virtual_time.unwrap_or(0)].map(|time| (time as f64).to_le_bytes());
        command.arg(times.as_flattened()).arg(&self.body[..]);
        self.more_arguments.iter().for_each(|argument| _ = command.arg(&argument[..]));
        command
    }
}

/// A reply, read piece by piece.
pub(crate) struct Reply {
    /// The server's clock.
    pub time: Millis,
    pub was_in_time: bool,
    bytes: Vec<u8>,
    position: usize,
}

impl Reply {
    pub fn new(bytes: Vec<u8>) -> Option<Self> {
        let (time, rest) = bytes.split_first_chunk()?;
        Some(Self {
            time: f64::from_le_bytes(*time) as Millis,
            was_in_time: *rest.first()? == 1,
            position: 9,
            bytes,
        })
    }

    pub fn take(&mut self, length: usize) -> Option<&[u8]> {
        let piece = self.bytes.get(self.position..self.position + length)?;
        self.position += length;
        Some(piece)
    }
}
