//! Why a saved file was not read.

use std::io;

pub(crate) enum ReadError {
    Damaged,
    /// It has this format version, which is from a newer release.
    Newer(u32),
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(cause: io::Error) -> Self {
        if cause.kind() == io::ErrorKind::UnexpectedEof { Self::Damaged } else { Self::Io(cause) }
    }
}
