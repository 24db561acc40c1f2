//! Names, locks and records the results of `prepare` that are kept between runs, for a target that
//! declares `inputs`. `execute::prepare` decides when to save or reuse one.
//!
//! Each has a folder beside this user's caches, with a record of what it was made from. The
//! target's back end keeps the files, under the same name. A result is never changed, and a run
//! that uses one holds a shared lock on its name, so two runs can save, use and remove results at
//! once.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::workspace::{Fingerprints, Prepared};
use super::{Site, local};
use crate::machine::{Access, Locks, ProcessId};
use crate::outcome::Fault;
use crate::suite::Job;
use crate::text;

pub const PREFIX: &str = "probegate-prepared-";
const RECORD: &str = "record";
const DIGITS: usize = 16;

/// `probegate-prepared-OWNER-NUMBER`, where the owner stands for one user, suite and target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SavedName(String);

impl std::fmt::Display for SavedName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl SavedName {
    /// `None` unless probegate could have made this name.
    pub fn parse(name: &str) -> Option<Self> {
        let (owner, number) = name.strip_prefix(PREFIX)?.split_once('-')?;
        let is_ours =
            |part: &str| part.len() == DIGITS && part.bytes().all(|it| it.is_ascii_hexdigit());
        if is_ours(owner) && is_ours(number) { Some(Self(name.into())) } else { None }
    }

    pub fn folder(&self) -> PathBuf {
        local::cache_home().join(&self.0)
    }

    pub(super) fn lock_name(&self) -> String {
        format!("{self}.lock")
    }

    /// Keeps other runs from removing the result; `None` if one is removing it now.
    pub fn hold(&self, locks: &Locks) -> Result<Option<File>, Fault> {
        locks.try_lock_file(&self.lock_name(), Access::Shared)
    }

    pub fn record(&self) -> Option<SavedRecord> {
        rmp_serde::from_slice(&fs::read(self.folder().join(RECORD)).ok()?).ok()
    }

    pub fn make_folder(&self) -> io::Result<()> {
        fs::create_dir_all(local::cache_home())?;
        DirBuilder::new().mode(0o700).create(self.folder())
    }

    /// The last step of saving. Until then no run uses the result.
    pub fn publish(&self, record: &SavedRecord) -> io::Result<()> {
        let unfinished = self.folder().join("unfinished");
        fs::write(&unfinished, rmp_serde::to_vec(record).map_err(io::Error::other)?)?;
        fs::rename(unfinished, self.folder().join(RECORD))
    }

    /// No run starts to use the result after this.
    pub fn withdraw(&self) -> io::Result<()> {
        local::remove_tree(&self.folder().join(RECORD))
    }

    /// The right to remove the result; `None` if a run is using it.
    pub fn claim(&self, locks: &Locks) -> Result<Option<File>, Fault> {
        locks.try_lock_file(&self.lock_name(), Access::Exclusive)
    }
}

/// The names that have a folder on this machine.
pub fn with_folders() -> BTreeSet<SavedName> {
    let entries = local::cache_home().read_dir().into_iter().flatten().flatten();
    entries.filter_map(|entry| SavedName::parse(entry.file_name().to_str()?)).collect()
}

/// Whose results are meant: one user's, for one target of one suite under one runtime.
pub struct Owner(String);

impl Owner {
    pub fn of(site: &Site, setup: &Job) -> Self {
        let user = rustix::process::getuid().as_raw();
        let runtime = if setup.work.origin.has_image() { Some(site.runtime) } else { None };
        let target = setup.id.target();
        let digest = text::sha256(format!("{user}\0{}\0{target}\0{runtime:?}", site.identity));
        Self(format!("{PREFIX}{digest:.DIGITS$}-"))
    }

    pub fn owns(&self, name: &SavedName) -> bool {
        name.0.starts_with(&self.0)
    }

    pub fn new_name(&self) -> SavedName {
        let unique = text::sha256(format!("{} {:?}", ProcessId::current(), SystemTime::now()));
        SavedName(format!("{}{unique:.DIGITS$}", self.0))
    }
}

/// What a result was made from, and what it holds.
#[derive(Serialize, Deserialize)]
pub struct SavedRecord {
    /// When `prepare` ran.
    pub time: String,
    /// A digest of each setting that could change the result, by a name for messages.
    pub settings: Fingerprints,
    /// The declared inputs, and the source at the paths where `prepare` wrote.
    pub files: Fingerprints,
    pub workspace: Prepared,
    /// The source files that `prepare` changed or deleted.
    pub changed: Option<Vec<String>>,
    pub installed: crate::inventory::Packages,
    /// What that run said of the target, which is still true.
    pub warnings: Vec<String>,
}
