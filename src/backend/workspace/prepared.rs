//! Finds what `prepare` added to a workspace or changed in it. `execute` saves that, and a later
//! run lays it over its own source in place of running `prepare` again.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::changes::After;
use super::start::SourceFile;
use super::{Files, Kind, Start};
use crate::outcome::Fault;
use crate::source::Snapshot;
use crate::suite::Glob;
use crate::text;

const EXECUTABLE: u32 = 0o100;

/// The source as a target gets it, before any `prepare`.
pub struct Source<'a> {
    pub start: Start,
    pub snapshot: &'a Snapshot,
}

/// For some paths of the source, a text that changes when what is at the path does.
pub type Fingerprints = BTreeMap<String, String>;

impl Source<'_> {
    fn is_executable(&self, path: &Path) -> bool {
        let metadata = self.snapshot.listing.root.join(path).symlink_metadata();
        metadata.is_ok_and(|metadata| metadata.mode() & EXECUTABLE != 0)
    }

    fn fingerprint(&self, path: &Path, kind: Kind) -> io::Result<String> {
        let content = match self.start.source.get(path) {
            Some(file) => file.content.to_string(),
            // The manifest leaves out `.git`.
            None if kind == Kind::File => {
                text::sha256(std::fs::read(self.snapshot.listing.root.join(path))?)
            }
            None => String::new(),
        };
        let is_executable = kind == Kind::File && self.is_executable(path);
        Ok(format!("{kind:?} {is_executable} {content}"))
    }

    pub fn fingerprints(&self, is_wanted: impl Fn(&Path) -> bool) -> io::Result<Fingerprints> {
        let mut all = Fingerprints::new();
        for (path, &kind) in self.start.entries.iter().filter(|(path, _)| is_wanted(path)) {
            let fingerprint = self.fingerprint(path, kind)?;
            // Two names that are not UTF-8 may be shown alike.
            all.entry(path.display().to_string()).or_default().push_str(&fingerprint);
        }
        Ok(all)
    }

    /// The paths that a glob covers, and those that the links among them lead to.
    pub fn covered_by(&self, glob: &Glob) -> BTreeSet<&Path> {
        let all = || self.start.entries.keys().map(PathBuf::as_path);
        let mut found = BTreeSet::new();
        let mut waiting: Vec<_> = all().filter(|path| glob.covers(path)).collect();
        while let Some(path) = waiting.pop() {
            let is_new_link = found.insert(path) && self.start.target_of(path).is_some();
            if is_new_link && let Some(real) = self.start.follow(path) {
                waiting.extend(all().filter(|path| path.starts_with(&real)));
            }
        }
        found
    }
}

/// One entry of a [`Prepared`] workspace.
#[derive(Clone, Serialize, Deserialize)]
struct Made {
    kind: Kind,
    /// Where a link leads.
    target: Option<OsString>,
    /// For a source file that `prepare` changed, what it holds now.
    source: Option<SourceFile>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prepared {
    /// What `prepare` added or changed, and the folders above that.
    made: BTreeMap<OsString, Made>,
    /// The paths of the source that it deleted or changed, less those beneath one of them.
    replaced: BTreeSet<OsString>,
}

impl Prepared {
    /// `start` is what `prepare` started with, `left` is what it left, and `files` are its own.
    pub fn find(
        source: &Source,
        start: &Start,
        left: &Start,
        files: &dyn Files,
    ) -> Result<Self, Fault> {
        let mut touched = After::new(start, files.changes(start)?).touched().clone();
        touched.retain(|path, kind| *kind == Kind::File && source.start.is_source(path));
        let mut with_other_mode = BTreeSet::new();
        files.read(&touched, &mut |found| {
            if (found.mode & EXECUTABLE != 0) != source.is_executable(found.path) {
                with_other_mode.insert(found.path.to_owned());
            }
            Ok(())
        })?;
        let differs = |path: &PathBuf| {
            source.start.entries.get(path) != left.entries.get(path)
                || source.start.source.get(path) != left.source.get(path)
                || with_other_mode.contains(path)
        };

        let mut prepared = Self::default();
        for path in source.start.entries.keys().filter(|path| differs(path)) {
            if !prepared.replaces(path) {
                prepared.replaced.insert(path.into());
            }
        }
        let made = left.entries.keys().filter(|path| differs(path));
        for path in made.flat_map(|path| path.ancestors()).filter(|path| *path != "") {
            prepared.made.entry(path.into()).or_insert_with(|| Made {
                kind: left.entries.get(path).copied().unwrap_or(Kind::Folder),
                target: left.target_of(path).map(OsString::from),
                source: left.source.get(path).cloned(),
            });
        }
        Ok(prepared)
    }

    /// Whether `prepare` added or changed this path, or something beneath it.
    pub fn has(&self, path: &Path) -> bool {
        self.made.contains_key(path.as_os_str())
    }

    /// Whether jobs must not get what the source has at this path.
    pub fn replaces(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.replaced.contains(above.as_os_str()))
    }

    /// The plain files that `prepare` added or changed.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let files = self.made.iter().filter(|(_, made)| made.kind == Kind::File);
        files.map(|(path, _)| Path::new(path))
    }

    pub fn replaced(&self) -> Vec<PathBuf> {
        self.replaced.iter().map(PathBuf::from).collect()
    }

    /// Whether this result could be wrong once the source has something else at this path.
    pub fn depends_on(&self, path: &Path) -> bool {
        self.has(path) || self.replaces(path)
    }

    /// The start that steps get when this lies over today's source.
    pub fn over(&self, mut start: Start) -> Start {
        start.entries.retain(|path, _| !self.replaces(path));
        start.source.retain(|path, _| !self.replaces(path));
        start.links.retain(|path, _| !self.replaces(path));
        for (path, made) in &self.made {
            start.add(path.into(), made.kind, made.target.clone().map(PathBuf::from));
            if let Some(file) = &made.source {
                start.source.insert(path.into(), file.clone());
            }
        }
        start
    }
}
