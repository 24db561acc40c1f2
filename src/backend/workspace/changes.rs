//! Lists a workspace after its step, and tells which of its files the step touched. `collect`
//! reads the result.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::files::list_own;
use super::layout::WORKSPACE;
use super::start::Place;
use super::{Files, Kind, Start};
use crate::source::locate;

#[derive(Clone, Copy)]
struct Entry {
    kind: Kind,
    is_touched: bool,
}

/// A workspace after its step.
pub(super) struct After<'a> {
    start: &'a Start,
    entries: FxHashMap<PathBuf, Entry>,
    links: HashMap<PathBuf, PathBuf>,
}

impl<'a> After<'a> {
    pub fn read(start: &'a Start, files: &Files) -> io::Result<Self> {
        let mut after = Self { start, entries: FxHashMap::default(), links: HashMap::new() };
        let workspace = files.workspace();
        for (path, metadata) in list_own(&workspace, &start.mounted)? {
            if metadata.is_symlink() {
                after.links.insert(path.clone(), workspace.join(&path).read_link()?);
            }
            let is_touched = !files.root.is_unchanged(&Path::new(WORKSPACE).join(&path), &metadata);
            after.entries.insert(path, Entry { kind: Kind::of(&metadata), is_touched });
        }
        Ok(after)
    }

    pub fn is_touched(&self, path: &Path) -> bool {
        self.entries.get(path).is_some_and(|entry| entry.is_touched)
    }

    /// What is at `path` now, if anything.
    pub fn kind(&self, path: &Path) -> Option<Kind> {
        self.entries.get(path).map(|entry| entry.kind)
    }

    /// Everything that is there now.
    pub fn entries(&self) -> impl Iterator<Item = (&PathBuf, Kind)> {
        self.entries.iter().map(|(path, entry)| (path, entry.kind))
    }

    pub fn place_of(&self, path: &Path) -> Place {
        self.start.place(locate(path, |link| self.links.get(link).map(PathBuf::as_path)))
    }
}
