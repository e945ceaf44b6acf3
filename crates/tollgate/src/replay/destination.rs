//! A file that a replay writes, which keeps what it held until the replay has succeeded.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Seek, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::Context;

pub struct Destination {
    path: PathBuf,
    /// A file with no name, which nothing can leave behind. A pipe or a device is written directly.
    pub draft: BufWriter<File>,
    /// Where the draft goes. It is copied, so that the file keeps its owner, mode and links.
    file: Option<File>,
    /// The device and the inode.
    identity: (u64, u64),
}

impl Destination {
    /// Whether `path` is a file that holds something, and does not begin with `start`.
    pub fn holds_something_else(path: &Path, start: &str) -> bool {
        let mut found = vec![0; start.len()];
        fs::metadata(path).is_ok_and(|file| file.is_file() && file.len() > 0)
            && (File::open(path).and_then(|mut file| file.read_exact(&mut found)).is_err()
                || found != start.as_bytes())
    }

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let open = || -> io::Result<Self> {
            let file = File::options().write(true).create(true).truncate(false).open(path)?;
            let metadata = file.metadata()?;
            let (draft, file) = if metadata.is_file() {
                // Beside the file, since the temporary folder may be small, or missing.
                (tempfile::tempfile_in(fs::canonicalize(path)?.with_file_name(""))?, Some(file))
            } else {
                (file, None)
            };
            let identity = (metadata.dev(), metadata.ino());
            Ok(Self { path: path.into(), draft: BufWriter::new(draft), file, identity })
        };
        open().with_context(|| format!("cannot write {path:?}"))
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        self.identity == other.identity
    }

    /// Puts the draft, and then `rest`, in place of what the file held.
    pub fn finish(mut self, rest: &str) -> anyhow::Result<()> {
        let mut finish = || -> io::Result<()> {
            self.draft.write_all(rest.as_bytes())?;
            self.draft.flush()?;
            if let Some(file) = &mut self.file {
                self.draft.rewind()?;
                file.set_len(0)?;
                io::copy(self.draft.get_mut(), file)?;
            }
            Ok(())
        };
        finish().with_context(|| format!("cannot write {:?}", self.path))
    }
}
