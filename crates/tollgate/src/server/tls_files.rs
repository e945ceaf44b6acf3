//! Noticing that a certificate has been renewed on disk.

use std::{
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

/// Changes when a file is written or replaced, or a link to it is moved. `None` if it is missing.
type Stamp = Option<(u64, u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

#[derive(Clone, Default)]
pub struct TlsFiles {
    files: Vec<(PathBuf, Stamp)>,
    has_changed: bool,
}

impl TlsFiles {
    /// Call it before the files are read, so that no change is missed.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let files = paths.into_iter().map(|path| (path.clone(), stamp(path))).collect();
        Self { files, has_changed: false }
    }

    /// True once after a change, when the files have stayed the same since the last poll. A chain
    /// and its key are written one after the other.
    pub fn poll(&mut self) -> bool {
        let mut is_changing = false;
        for (path, seen) in &mut self.files {
            is_changing |= std::mem::replace(seen, stamp(path)) != *seen;
        }
        std::mem::replace(&mut self.has_changed, is_changing) && !is_changing
    }
}
