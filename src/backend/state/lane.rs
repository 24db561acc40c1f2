//! Names, locks and describes the folders that last between runs.
//!
//! One run at a time holds such a folder, and it alone changes it. A run that finds it taken uses
//! the next lane, which is a folder of the same name with the next number. So no run waits for
//! another, and none sees another's work half done. The lock lies in the folder itself, where
//! every machine that shares the folder finds it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::backend::local::remove_tree;
use crate::machine;
use crate::store::Runtime;

const LOCK: &str = "lock";
const ABOUT: &str = "about.json";
const DAY: Duration = Duration::from_secs(24 * 3600);
/// A folder that no run has used for this long is taken to be of a target that no longer exists.
const UNUSED: Duration = DAY.saturating_mul(30);
/// A CI service may delete a checkout after one build, and make it again for the next.
const BETWEEN_BUILDS: Duration = DAY.saturating_mul(7);

/// What a folder keeps for later runs.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Keeps {
    /// It is removed when its run ends.
    Nothing,
    /// Copies of the source, which only save time.
    Source,
    /// Caches, or a result of `prepare`.
    Builds,
}

/// Whose a folder is. It is written again each time that the folder is used.
#[derive(Clone, Serialize, Deserialize)]
pub struct About {
    pub suite: String,
    pub machine: String,
    /// `None` for the source.
    pub target: Option<String>,
    pub runtime: Option<Runtime>,
    pub image: Option<String>,
    pub keeps: Keeps,
}

impl About {
    pub fn read(folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(folder.join(ABOUT)).ok()?).ok()
    }

    /// Whether no run can be expected to use the folder again. Unless `is_asked`, a run is deciding
    /// in passing, and gives a missing checkout time to come back.
    pub fn is_unusable(&self, folder: &Path, is_asked: bool) -> bool {
        let unused = unused_for(folder);
        let is_gone = self.machine == machine::identity() && !Path::new(&self.suite).exists();
        let may_come_back = !is_asked && self.keeps == Keeps::Builds && unused < BETWEEN_BUILDS;
        self.keeps == Keeps::Nothing || unused > UNUSED || (is_gone && !may_come_back)
    }
}

pub fn unused_for(folder: &Path) -> Duration {
    let used = folder.join(ABOUT).metadata().and_then(|about| about.modified());
    used.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

/// This user's lanes in `home`.
pub fn all_in(home: &Path) -> Vec<PathBuf> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^probegate-(source-[0-9a-f]{16}|state-[0-9a-f]{16}-([0-9a-f]{8}|cold))-\d+$")
            .unwrap()
    });
    let user = rustix::process::getuid().as_raw();
    let is_ours = |entry: &fs::DirEntry| {
        entry.file_name().to_str().is_some_and(|name| NAME.is_match(name))
            && entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user)
    };
    let entries = home.canonicalize().and_then(fs::read_dir).into_iter().flatten().flatten();
    let mut all: Vec<_> = entries.filter(is_ours).map(|entry| entry.path()).collect();
    all.sort();
    all
}

/// A folder that this run holds, until this is dropped.
pub struct Lane {
    pub folder: PathBuf,
    _lock: File,
}

impl Lane {
    /// Makes the folder if it is missing. It returns `None` if another run holds it.
    pub fn claim(folder: &Path) -> io::Result<Option<Self>> {
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        DirBuilder::new().mode(0o700).recursive(true).create(folder)?;
        let lock = match File::create(folder.join(LOCK)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            lock => lock?,
        };
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => {
                let _ = fs::remove_file(folder.join(LOCK)).and_then(|()| fs::remove_dir(folder));
                return Err(error);
            }
        }
        // Its last holder may have removed it just now.
        let inode = lock.metadata()?.ino();
        if !folder.join(LOCK).metadata().is_ok_and(|it| it.ino() == inode) {
            return Ok(None);
        }
        Ok(Some(Self { folder: folder.canonicalize()?, _lock: lock }))
    }

    /// The first free lane of this name whose number is at least `from`, and its number.
    pub fn claim_next(home: &Path, name: &str, from: usize) -> io::Result<(Self, usize)> {
        let mut number = from;
        loop {
            if let Some(lane) = Self::claim(&home.join(format!("{name}-{number}")))? {
                return Ok((lane, number));
            }
            number += 1;
        }
    }

    pub fn describe(&self, about: &About) -> io::Result<()> {
        write_whole(&self.folder.join(ABOUT), &serde_json::to_vec_pretty(about)?)
    }

    /// Leaves it as a new one would be. What it was for goes last, so a second try can finish.
    pub fn empty(&self) -> io::Result<()> {
        remove_tree(&self.folder.join(super::record::FILE))?;
        for entry in self.folder.read_dir()? {
            let entry = entry?;
            if entry.file_name() != LOCK && entry.file_name() != ABOUT {
                remove_tree(&entry.path())?;
            }
        }
        remove_tree(&self.folder.join(ABOUT))
    }

    pub fn remove(&self) -> io::Result<()> {
        self.empty()?;
        fs::remove_file(self.folder.join(LOCK))?;
        // Another run may already be using the name again.
        let _ = fs::remove_dir(&self.folder);
        Ok(())
    }
}

/// A run that is killed meanwhile leaves the old bytes.
pub fn write_whole(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fs::write(&draft, bytes)?;
    fs::rename(draft, path)
}
