//! A file that is appended to, whichever way it is rotated.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use anyhow::Context;

pub struct LogFile {
    path: PathBuf,
    file: File,
}

impl LogFile {
    pub fn open(path: PathBuf) -> anyhow::Result<Self> {
        let file = open_to_append(&path)
            .with_context(|| format!("cannot open {} for `ban.log`", path.display()))?;
        Ok(Self { path, file })
    }

    /// Takes what was written out of `lines`, so that a retry neither repeats nor tears a line.
    pub(super) fn append(&mut self, lines: &mut Vec<u8>) -> anyhow::Result<()> {
        if self.is_rotated() {
            *self = Self::open(self.path.clone())?;
        }
        while !lines.is_empty() {
            let written = match self.file.write(lines) {
                Ok(0) => Err(io::ErrorKind::WriteZero.into()),
                result => result,
            };
            let failure = || format!("cannot write to {}", self.path.display());
            lines.drain(..written.with_context(failure)?);
        }
        Ok(())
    }

    /// Truncation needs no notice: appending starts again from the new end.
    fn is_rotated(&self) -> bool {
        match (fs::metadata(&self.path), self.file.metadata()) {
            (Ok(named), Ok(open)) => (named.dev(), named.ino()) != (open.dev(), open.ino()),
            _ => true,
        }
    }
}

fn open_to_append(path: &Path) -> io::Result<File> {
    // A pipe would block until someone read it.
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    File::options().append(true).create(true).mode(0o640).open(path)
}
