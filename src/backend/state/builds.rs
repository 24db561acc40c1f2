//! Takes out of a target's build folders what a build tool would wrongly keep: the object of a
//! deleted file, and whatever was built by another `recipe`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::path::Path;

use super::recipe::{HEADERS, Names};
use super::record::{Record, Seen};
use super::times::content_of;
use super::{Cache, Recipe, State, caches, prepared};
use crate::backend::local::remove_tree;
use crate::backend::workspace::tree::walk;
use crate::source::{FileTime, Form, Snapshot};
use crate::suite::CachePlace;

/// A cache that has one of these files is a build folder, wherever it lies.
const PRODUCTS: &str = "CMakeCache.txt build.ninja *.o";
/// A compiler that fails leaves none of these half written.
const COMPILED: &str = "*.o *.d *.gcno *.dwo .ninja_log .ninja_deps";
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

/// Whether a cache outside the workspace holds what was built from the source. The others, such as
/// ccache's and pip's, go by contents, and stay right whatever happens to the source.
fn holds_products(cache: &Cache, lost_stems: &HashSet<&OsStr>) -> bool {
    let products = Names::new(PRODUCTS);
    let is_of_a_lost_file =
        |path: &Path| path.file_prefix().is_some_and(|it| lost_stems.contains(it));
    let mut files = walk(&cache.folder).filter(|(_, metadata)| metadata.is_file());
    files.any(|(path, _)| products.has(&path) || is_of_a_lost_file(&path))
}

impl State {
    /// Takes out what this run's steps left that would mislead the next run. A step that began at
    /// `failed_since` failed, and may have left the output of a failed rule.
    pub(super) fn remove_leftovers(&self, failed_since: Option<FileTime>) -> io::Result<()> {
        let [compiled, coverage] = [COMPILED, COVERAGE].map(Names::new);
        let mut is_leftover = |path: &Path, metadata: &Metadata| {
            let is_doubtful = failed_since.is_some_and(|time| caches::is_new(metadata, time));
            Ok(coverage.has(path) || (is_doubtful && !compiled.has(path)))
        };
        self.workspace_caches().try_for_each(|cache| caches::prune(&cache.folder, &mut is_leftover))
    }

    /// `record` is still that of the last run. A change that `prepare` does not depend on leaves
    /// what that built in the workspace.
    pub(super) fn remove_outdated_builds(
        &self,
        record: &Record,
        snapshot: &Snapshot,
        recipe: &Recipe,
    ) -> io::Result<()> {
        let seen = record.seen.iter().map(|(path, seen)| (Path::new(path), seen));
        let lost: Vec<_> = seen.filter(|(path, seen)| is_lost(path, seen, snapshot)).collect();
        let affects_prepare = lost.iter().any(|(_, seen)| seen.is_input)
            || has_new_namesake(record, snapshot)
            || recipe.changes_prepare(&record.recipe);
        if !affects_prepare && lost.is_empty() && !recipe.changes_a_job(&record.recipe) {
            return Ok(());
        }

        let top = self.folder().join(caches::FOLDER);
        let mut is_outdated = |path: &Path, metadata: &Metadata| {
            let name = path.strip_prefix(&top).unwrap_or(path).as_os_str();
            let now = Some(prepared::mark_of(metadata));
            Ok(affects_prepare || record.prepared_in_caches.get(name) != Some(&now))
        };
        let lost_stems = lost.iter().filter_map(|(path, _)| path.file_prefix()).collect();
        for cache in &self.caches {
            if matches!(cache.place, CachePlace::Workspace(_)) {
                caches::prune(&cache.folder, &mut is_outdated)?;
            } else if holds_products(cache, &lost_stems) {
                // It goes whole, so that it starts again with what the image has at its place.
                remove_tree(&cache.folder)?;
            }
        }
        Ok(())
    }
}
