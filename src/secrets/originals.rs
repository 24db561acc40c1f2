//! Keeps the evidence that held a secret, as the job wrote it. The back ends add to it, and
//! `execute` judges from it.
//!
//! Redacting a secret may also hide what a check forbids, so such a job is judged on its originals
//! too. They are kept in files that have no name, which no crash or restart can leave behind.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use tempfile::{NamedTempFile, TempDir};

#[derive(Clone)]
pub struct Originals {
    /// The run's private folder, whose disk holds them.
    scratch: PathBuf,
    /// By each file's name in the job's folder.
    files: Arc<Mutex<HashMap<PathBuf, File>>>,
}

impl Originals {
    pub fn new(scratch: &Path) -> Self {
        Self { scratch: scratch.to_owned(), files: Arc::default() }
    }

    pub fn new_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.scratch)
    }

    /// A private file for a library that needs a path. Drop it as soon as possible.
    pub fn new_named_file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(&self.scratch)
    }

    pub fn keep(&self, name: &str, file: File) {
        self.files.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), file);
    }

    /// A folder of links that looks like the job's `folder` with nothing redacted.
    pub fn view(&self, folder: &Path) -> io::Result<TempDir> {
        let files = self.files.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = folder.canonicalize()?;
        let view = tempfile::tempdir_in(&self.scratch)?;
        for entry in walkdir::WalkDir::new(&folder).min_depth(1) {
            let entry = entry.map_err(io::Error::other)?;
            let name = entry.path().strip_prefix(&folder).unwrap_or(entry.path());
            let in_view = view.path().join(name);
            let original =
                files.get(name).map(|file| format!("/proc/self/fd/{}", file.as_raw_fd()));
            match original {
                _ if entry.file_type().is_dir() => fs::create_dir(in_view)?,
                // SQLite opens only a file that has a name.
                Some(original) if name.extension().is_some_and(|ending| ending == "db") => {
                    fs::copy(original, in_view)?;
                }
                Some(original) => std::os::unix::fs::symlink(original, in_view)?,
                None => std::os::unix::fs::symlink(entry.path(), in_view)?,
            }
        }
        Ok(view)
    }
}
