//! Works out what a workspace holds after a step, from its `start` and the changes that the back
//! end lists. `collect` and `prepared` read the result.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::start::Place;
use super::{Changes, Files, Kind, Start, Wanted};
use crate::outcome::Fault;
use crate::source::locate;

/// A workspace after its step.
pub(super) struct After<'a> {
    start: &'a Start,
    touched: Wanted,
    removed: HashSet<&'a Path>,
    /// Where the touched links lead, as far as they have been read.
    links: HashMap<PathBuf, PathBuf>,
}

impl<'a> After<'a> {
    pub fn new(start: &'a Start, mut changes: Changes) -> Self {
        changes.touched.retain(|path, _| path != "" && !start.is_mounted(path));
        let mut removed = HashSet::new();
        // A folder comes before what it holds.
        for path in start.entries.keys() {
            let folder = path.parent().unwrap_or(path);
            let has_lost_its_folder = removed.contains(folder)
                || changes.touched.get(folder).is_some_and(|&kind| kind != Kind::Folder);
            let is_unlisted = changes.listed.contains(folder)
                && !changes.names.contains(path)
                && !changes.touched.contains_key(path);
            if has_lost_its_folder || is_unlisted {
                removed.insert(path.as_path());
            }
        }
        Self { start, touched: changes.touched, removed, links: HashMap::new() }
    }

    pub fn is_touched(&self, path: &Path) -> bool {
        self.touched.contains_key(path)
    }

    /// What is at `path` now, if anything.
    pub fn kind(&self, path: &Path) -> Option<Kind> {
        match self.touched.get(path) {
            Some(&kind) => Some(kind),
            None if self.removed.contains(path) => None,
            None => self.start.entries.get(path).copied(),
        }
    }

    pub fn touched(&self) -> &Wanted {
        &self.touched
    }

    /// Everything that is there now.
    pub fn entries(&self) -> impl Iterator<Item = (&PathBuf, Kind)> {
        let is_as_it_was = |path: &Path| !self.is_touched(path) && !self.removed.contains(path);
        let untouched = self.start.entries.iter().filter(move |(path, _)| is_as_it_was(path));
        untouched.chain(&self.touched).map(|(path, &kind)| (path, kind))
    }

    /// Finds out where the touched links lead, so that paths can be followed through them.
    pub fn read_links(&mut self, files: &dyn Files) -> Result<(), Fault> {
        let mut links = self.touched.clone();
        links.retain(|_, kind| *kind == Kind::Link);
        files.read(&links, &mut |found| {
            if let Some(target) = found.target {
                self.links.insert(found.path.to_owned(), target);
            }
            Ok(())
        })
    }

    pub fn target_of(&self, link: &Path) -> Option<&Path> {
        if self.is_touched(link) {
            self.links.get(link).map(PathBuf::as_path)
        } else if self.removed.contains(link) {
            None
        } else {
            self.start.target_of(link)
        }
    }

    /// Whether a link lies on the way to `path`.
    pub fn is_behind_a_link(&self, path: &Path) -> bool {
        path.ancestors().skip(1).any(|folder| self.kind(folder) == Some(Kind::Link))
    }

    pub fn place_of(&self, path: &Path) -> Place {
        self.start.place(locate(path, |link| self.target_of(link)))
    }
}
