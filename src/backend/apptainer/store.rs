//! Keeps converted and unpacked images in this user's cache folder between runs, for `image`.
//!
//! Each image name has a folder, called a shelf, with a folder in it for each version of that
//! image. A run holds a shared lock on the version that it uses, so another run can replace it
//! meanwhile.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::backend::cleaner::Cleaner;
use crate::backend::local::{self, remove_tree};
use crate::source::cache_home;
use crate::text;

const IMAGES: &str = "probegate-images";
const RECORD: &str = "record.json";
const LOCK: &str = "lock";
const POLL: Duration = Duration::from_millis(100);

/// What is known of one version of an image.
#[derive(Serialize, Deserialize)]
pub struct Description {
    /// The SHA-256 of its `.sif` or archive, so two conversions of one image differ.
    pub id: String,
    pub labels: Vec<(String, String)>,
}

/// A version that no other run removes until this is dropped.
pub struct Version {
    pub folder: PathBuf,
    pub description: Description,
    _lock: File,
}

pub struct Shelf(PathBuf);

/// A file system that has no locks, as on some clusters, counts as unlocked.
fn is_held(attempt: Result<(), TryLockError>) -> bool {
    matches!(attempt, Err(TryLockError::WouldBlock))
}

impl Shelf {
    pub fn of(name: &str) -> Self {
        Self(cache_home().join(IMAGES).join(format!("{:.16}", text::sha256(name))))
    }

    /// Waits until no other run is adding to the shelf, and keeps them from it until the file is dropped.
    pub async fn lock(&self) -> io::Result<File> {
        fs::create_dir_all(&self.0)?;
        let lock = File::create(self.0.join(LOCK))?;
        while is_held(lock.try_lock()) {
            tokio::time::sleep(POLL).await;
        }
        Ok(lock)
    }

    /// A folder to make a version in. It is removed unless it is renamed.
    pub fn draft(&self) -> io::Result<Draft> {
        Ok(Draft(tempfile::Builder::new().prefix(".draft-").tempdir_in(&self.0)?.keep()))
    }

    fn folders(&self) -> Vec<PathBuf> {
        let entries = self.0.read_dir().into_iter().flatten().flatten();
        let mut folders: Vec<_> = entries.map(|it| it.path()).filter(|it| it.is_dir()).collect();
        folders.sort();
        folders
    }

    pub fn open(&self, version: &str) -> Option<Version> {
        open_version(self.0.join(version))
    }

    /// The version whose name sorts last.
    pub fn open_latest(&self) -> Option<Version> {
        self.folders().into_iter().rev().find_map(open_version)
    }

    pub fn publish(&self, draft: Draft, version: &str, about: &Description) -> io::Result<Version> {
        fs::write(draft.0.join(RECORD), serde_json::to_vec(about)?)?;
        let renamed = fs::rename(&draft.0, self.0.join(version));
        // Where there are no locks, another run may have published the same version first.
        self.open(version).ok_or_else(|| renamed.err().unwrap_or(io::ErrorKind::NotFound.into()))
    }

    /// Removes the versions that no run is using.
    pub fn remove_unused(&self) -> io::Result<()> {
        for folder in self.folders() {
            let Ok(record) = File::options().write(true).open(folder.join(RECORD)) else {
                continue;
            };
            if record.try_lock().is_ok() {
                fs::remove_file(folder.join(RECORD))?;
                remove_tree(&folder)?;
            }
        }
        Ok(())
    }

    fn is_in_use(&self) -> bool {
        let records = self.folders().into_iter().map(|folder| folder.join(RECORD));
        let mut locks = records.chain([self.0.join(LOCK)]);
        locks.any(|path| {
            File::options().write(true).open(path).is_ok_and(|it| is_held(it.try_lock()))
        })
    }
}

fn open_version(folder: PathBuf) -> Option<Version> {
    let record = folder.join(RECORD);
    let lock = File::open(&record).ok().filter(|file| !is_held(file.try_lock_shared()))?;
    let description = serde_json::from_slice(&fs::read(record).ok()?).ok()?;
    Some(Version { folder, description, _lock: lock })
}

pub struct Draft(PathBuf);

impl Draft {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = remove_tree(&self.0);
    }
}

/// For `clean --caches`.
pub async fn clean(cleaner: &Cleaner<'_>) {
    for entry in cache_home().join(IMAGES).read_dir().into_iter().flatten().flatten() {
        let shelf = Shelf(entry.path());
        let what = format!("the Apptainer image {}", shelf.0.display());
        if shelf.is_in_use() {
            cleaner.say(format!("kept {what}: a run is using it"));
        } else {
            cleaner.remove(what, async { remove_tree(&shelf.0).map_err(local::fault) }).await;
        }
    }
}
