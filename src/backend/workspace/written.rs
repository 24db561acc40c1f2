//! Decides whether a step wrote a file, by the same rule in the workspace, in mounts and in caches.
//! `collect` asks it about each file that a check will read.
//!
//! A step wrote a file if the file was absent when the step started, or if its size, its time or
//! its bytes now differ from what they were then. The files that a step is expected to write are
//! measured just before it starts, while `sharing` keeps other steps away from them.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::start::Place;
use super::{Files, Found, Kind, Start, Wanted};
use crate::backend::keep::copy_failed;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::digest::Hashing;
use crate::suite::Glob;

/// Engines give a file's time in whole seconds, and some round it up.
const COARSE_TICK: Duration = Duration::from_secs(1);
/// Linux may give two writes the same time if they are this close.
const FINE_TICK: Duration = Duration::from_millis(20);

#[derive(Debug, PartialEq)]
pub(super) struct FileState {
    pub size: u64,
    pub modified: SystemTime,
    /// `None` for a file that is too large to keep.
    pub digest: Option<String>,
}

/// The files that a step is expected to write, as they were when it started.
#[derive(Default)]
pub struct Before {
    existing: HashMap<PathBuf, FileState>,
    /// The paths that were looked for in shared folders.
    shared_files: HashSet<PathBuf>,
    /// The globs that were looked for in shared folders.
    shared_globs: Vec<Glob>,
    /// What is removed from the step's own copy as it starts.
    stale: HashSet<PathBuf>,
}

/// The expected globs whose matches lie in a mount or a cache.
fn shared_globs<'a>(start: &Start, step: &'a Step) -> Vec<&'a Glob> {
    let is_shared = |glob: &&Glob| start.place_of(&glob.first_folder().join("*")) == Place::Shared;
    step.outputs.globs.iter().filter(is_shared).collect()
}

/// The expected files that lie in a mount or a cache.
fn shared_files<'a>(start: &Start, step: &'a Step) -> Vec<&'a Path> {
    let all = step.outputs.files.iter().map(|path| Path::new(&path.0));
    all.filter(|path| start.place_of(path) == Place::Shared).collect()
}

/// The files and folders in mounts and caches that hold all that the step is expected to write there.
pub fn expected_in_shared_folders(start: &Start, step: &Step) -> Vec<PathBuf> {
    let files = shared_files(start, step).into_iter().map(Path::to_owned);
    files.chain(shared_globs(start, step).into_iter().map(Glob::first_folder)).collect()
}

impl Before {
    /// Reads a sandbox that is about to start. No file larger than `max_size` is read.
    pub fn measure(
        files: &Files,
        start: &Start,
        step: &Step,
        max_size: u64,
    ) -> Result<Self, Fault> {
        let mut before = Self {
            existing: HashMap::new(),
            shared_files: shared_files(start, step).into_iter().map(Path::to_owned).collect(),
            shared_globs: shared_globs(start, step).into_iter().cloned().collect(),
            stale: start.stale_files(step).into_iter().map(PathBuf::from).collect(),
        };
        let mut wanted = before.shared_candidates(files)?;
        for glob in &step.outputs.globs {
            for (path, &kind) in &start.entries {
                if kind == Kind::File && glob.matches(path) && !before.stale.contains(path) {
                    wanted.insert(path.clone(), kind);
                }
            }
        }
        files.read(&wanted, &mut |found| {
            let Found { path, kind, size, modified, content, .. } = found;
            if kind == Kind::File {
                let mut state = FileState { size, modified, digest: None };
                if size <= max_size {
                    state.digest = Some(Hashing::new(content).finish().map_err(copy_failed)?);
                }
                before.existing.insert(path.to_owned(), state);
            }
            Ok(())
        })?;
        Ok(before)
    }

    /// The paths in shared folders at which the step may have an expected file.
    pub(super) fn shared_candidates(&self, files: &Files) -> Result<Wanted, Fault> {
        let mut wanted: Wanted =
            self.shared_files.iter().map(|path| (path.clone(), Kind::File)).collect();
        for glob in &self.shared_globs {
            let listing = files.list(&glob.first_folder())?.into_iter();
            wanted.extend(listing.filter(|(path, kind)| *kind == Kind::File && glob.matches(path)));
        }
        Ok(wanted)
    }

    /// How long the step must wait, so that whatever it writes gets a later time than these files.
    /// With `is_coarse`, its own files come back with their times in whole seconds.
    pub fn pause(&self, is_coarse: bool) -> Duration {
        let now = SystemTime::now();
        let pause_for = |state: &FileState| {
            let since_1970 = state.modified.duration_since(UNIX_EPOCH).ok()?;
            let is_coarse = is_coarse || since_1970.subsec_nanos() == 0;
            let tick = if is_coarse { COARSE_TICK } else { Duration::ZERO };
            let pause = state.modified.checked_add(tick + FINE_TICK)?.duration_since(now).ok()?;
            // A time that is far in the future already differs from any that the step can give.
            if pause <= 2 * COARSE_TICK { Some(pause) } else { None }
        };
        self.existing.values().filter_map(pause_for).max().unwrap_or_default()
    }

    pub(super) fn has(&self, path: &Path) -> bool {
        self.existing.contains_key(path)
    }

    /// Whether the step wrote the file that is now at `path`. It did not if that cannot be known.
    pub(super) fn was_written(&self, start: &Start, path: &Path, now: &FileState) -> bool {
        match self.existing.get(path) {
            Some(then) => then != now,
            None => self.was_absent(start, path),
        }
    }

    fn was_absent(&self, start: &Start, path: &Path) -> bool {
        let was_looked_for = self.shared_files.contains(path)
            || self.shared_globs.iter().any(|glob| glob.matches(path));
        if was_looked_for || self.stale.contains(path) {
            return true;
        }
        !start.is_mounted(path) && start.entries.get(path) != Some(&Kind::File)
    }
}
