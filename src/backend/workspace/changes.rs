//! Shows a workspace after its step, as its start and the differences from that. `collect` reads it.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use super::layout::WORKSPACE;
use super::start::Place;
use super::{Differences, Files, Kind, Start};
use crate::source::locate;

/// A workspace after its step, less its mounts and caches.
pub(super) struct After<'a> {
    start: &'a Start,
    /// What the step touched, and what is there now.
    pub touched: BTreeMap<&'a Path, Option<Kind>>,
    /// The links among that.
    links: HashMap<&'a Path, PathBuf>,
}

impl<'a> After<'a> {
    pub fn read(start: &'a Start, differences: &'a Differences, files: &Files) -> io::Result<Self> {
        let mut after = Self { start, touched: BTreeMap::new(), links: HashMap::new() };
        let there = differences.touched.iter().map(|(path, it)| (path, Some(Kind::of(it))));
        for (path, kind) in there.chain(differences.gone.iter().map(|path| (path, None))) {
            let Ok(path) = path.strip_prefix(WORKSPACE) else { continue };
            if path == "" || start.is_mounted(path) {
                continue;
            }
            if kind == Some(Kind::Link) {
                after.links.insert(path, files.workspace().join(path).read_link()?);
            }
            after.touched.insert(path, kind);
        }
        Ok(after)
    }

    pub fn is_touched(&self, path: &Path) -> bool {
        self.touched.contains_key(path)
    }

    /// What is at `path` now, if anything.
    pub fn kind(&self, path: &Path) -> Option<Kind> {
        self.touched.get(path).copied().unwrap_or_else(|| self.start.entries.get(path).copied())
    }

    pub fn place_of(&self, path: &Path) -> Place {
        let target_of = |link: &Path| {
            if self.is_touched(link) {
                self.links.get(link).map(PathBuf::as_path)
            } else {
                self.start.target_of(link)
            }
        };
        self.start.place(locate(path, target_of))
    }
}
