//! Takes out of a target's build folders what a build tool would wrongly keep: the object of a
//! deleted file, and whatever was built by another `recipe`.

use std::collections::{BTreeSet, HashMap, HashSet};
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

/// A new header that has the name of an old one. It may hide that, and no tool looks for it.
fn new_namesake<'a>(record: &Record, snapshot: &'a Snapshot) -> Option<&'a Path> {
    let headers = Names::new(HEADERS);
    let new = snapshot.items.keys().filter(|path| !record.seen.contains_key(path.as_os_str()));
    let new = new.filter(|path| headers.has(path)).map(|path| (path.file_name(), path.as_path()));
    let by_name: HashMap<_, _> = new.collect();
    record.seen.keys().find_map(|old| by_name.get(&Path::new(old).file_name()).copied())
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
    /// it, or empty, since a tool trusts a folder that has gaps. It returns a notice for each that is emptied.
    pub(super) fn remove_outdated_builds(
        &self,
        record: &Record,
        snapshot: &Snapshot,
        recipe: &Recipe,
        in_suite: &BTreeSet<String>,
    ) -> io::Result<Vec<String>> {
        let seen = record.seen.iter().map(|(path, seen)| (Path::new(path), seen));
        let lost: Vec<_> = seen.filter(|(path, seen)| is_lost(path, seen, snapshot)).collect();
        let lost_stems = lost.iter().filter_map(|(path, _)| path.file_prefix()).collect();

        let changed = |what: String| format!("{what} changed");
        let gone = |(path, _): &(&Path, &Seen)| format!("{} is gone", path.display());
        let for_prepare = (lost.iter().find(|(_, seen)| seen.is_input).map(gone))
            .or_else(|| Some(format!("{} is new", new_namesake(record, snapshot)?.display())))
            .or_else(|| recipe.change_for_prepare(&record.recipe).map(changed));
        let for_jobs = (for_prepare.clone())
            .or_else(|| lost.first().map(gone))
            .or_else(|| recipe.change_for_a_job(&record.recipe, in_suite).map(changed));

        let mut notices = Vec::new();
        for cache in self.caches.iter().filter(|cache| cache.folder.exists()) {
            let mark = caches::mark_of_gaps(&cache.folder);
            let is_in_workspace = matches!(cache.place, CachePlace::Workspace(_));
            let why = match &for_jobs {
                Some(why) if is_in_workspace || holds_products(cache, &lost_stems) => why,
                _ if mark.exists() => "a command was cut short",
                _ => continue,
            };
            let may_stay = is_in_workspace && for_prepare.is_none();
            let prepared = if may_stay { self.files_of_prepare(cache, record) } else { None };
            let place = &cache.place;
            if let Some(kept) = prepared.filter(|kept| !kept.is_empty()) {
                caches::prune(&cache.folder, &mut |path, _| Ok(!kept.contains(path)))?;
            } else {
                notices.push(format!("{why}, so the build at {place} starts afresh"));
                // It is made again, with what the image has at its place.
                remove_tree(&cache.folder)?;
            }
            remove_tree(&mark)?;
        }
        Ok(notices)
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
