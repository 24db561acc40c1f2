//! Takes out of a target's build folders what a build tool would wrongly keep: the object of a
//! deleted file, and whatever was built by another `recipe`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use super::recipe::HEADERS;
use super::record::{Record, Seen};
use super::times::content_of;
use super::{Cache, Recipe, State, caches, prepared};
use crate::backend::local::remove_tree;
use crate::backend::names::Names;
use crate::backend::workspace::tree::walk;
use crate::source::{Form, Snapshot};
use crate::suite::CachePlace;

/// Each run of a program adds to these, so an earlier run's tests would count toward coverage.
const COVERAGE: &str = "*.gcda *.profraw";

/// Whether the source has lost what a step saw at this path.
fn is_lost(path: &Path, seen: &Seen, snapshot: &Snapshot) -> bool {
    match snapshot.items.get(path).map(|item| &item.form) {
        None => !path.starts_with(".git"),
        Some(Form::Folder(_)) => seen.is_input,
        // make goes by the time of the file that a link leads to, which may be an old one.
        Some(link @ Form::Link(_)) => seen.content != Some(content_of(link)),
        Some(Form::File { .. }) => false,
    }
}

/// Whether a new header has the name of an old one. It may hide that, and no tool looks for it.
fn has_new_namesake(record: &Record, snapshot: &Snapshot) -> bool {
    let headers = Names::new(HEADERS);
    let new = snapshot.items.keys().filter(|path| !record.seen.contains_key(path.as_os_str()));
    let names: HashSet<_> = new.filter(|path| headers.has(path)).map(|it| it.file_name()).collect();
    !names.is_empty() && record.seen.keys().any(|old| names.contains(&Path::new(old).file_name()))
}

/// Whether a cache outside the workspace holds what was built from the source.
fn holds_products(cache: &Cache, lost_stems: &HashSet<&OsStr>) -> bool {
    let is_of_a_lost_file = |(path, metadata): (PathBuf, Metadata)| {
        metadata.is_file() && path.file_prefix().is_some_and(|it| lost_stems.contains(it))
    };
    caches::is_build_folder(&cache.folder) || walk(&cache.folder).any(is_of_a_lost_file)
}

impl State {
    pub(super) fn remove_coverage_counts(&self) -> io::Result<()> {
        let coverage = Names::new(COVERAGE);
        let mut is_count = |path: &Path, _: &Metadata| Ok(coverage.has(path));
        self.caches.iter().try_for_each(|cache| caches::prune(&cache.folder, &mut is_count))
    }

    /// `record` is still that of the last run. A build folder is only ever left as `prepare` left
    /// it, or empty, since a tool trusts a folder that has gaps.
    pub(super) fn remove_outdated_builds(
        &self,
        record: &Record,
        snapshot: &Snapshot,
        recipe: &Recipe,
    ) -> io::Result<()> {
        let seen = record.seen.iter().map(|(path, seen)| (Path::new(path), seen));
        let lost: Vec<_> = seen.filter(|(path, seen)| is_lost(path, seen, snapshot)).collect();
        let lost_stems = lost.iter().filter_map(|(path, _)| path.file_prefix()).collect();
        let affects_prepare = lost.iter().any(|(_, seen)| seen.is_input)
            || has_new_namesake(record, snapshot)
            || recipe.changes_prepare(&record.recipe);
        let affects_jobs =
            affects_prepare || !lost.is_empty() || recipe.changes_a_job(&record.recipe);

        for cache in &self.caches {
            let mark = caches::mark_of_gaps(&cache.folder);
            let is_in_workspace = matches!(cache.place, CachePlace::Workspace(_));
            let is_outdated = mark.exists()
                || (affects_jobs && (is_in_workspace || holds_products(cache, &lost_stems)));
            if !is_outdated {
                continue;
            }
            let may_stay = is_in_workspace && !affects_prepare;
            let prepared = if may_stay { self.files_of_prepare(cache, record) } else { None };
            match prepared {
                Some(kept) => {
                    caches::prune(&cache.folder, &mut |path, _| Ok(!kept.contains(path)))?
                }
                // It is made again, with what the image has at its place.
                None => remove_tree(&cache.folder)?,
            }
            remove_tree(&mark)?;
        }
        Ok(())
    }

    /// What `prepare` wrote in a cache; `None` if any of it has changed since.
    fn files_of_prepare(&self, cache: &Cache, record: &Record) -> Option<HashSet<PathBuf>> {
        let top = self.folder().join(caches::FOLDER);
        let mut files = HashSet::new();
        for (path, mark) in &record.prepared_in_caches {
            let path = top.join(path);
            if let Some(then) = mark.filter(|_| path.starts_with(&cache.folder)) {
                let now = prepared::mark_of(&path.symlink_metadata().ok()?);
                if now != then {
                    return None;
                }
                files.insert(path);
            }
        }
        Some(files)
    }
}
