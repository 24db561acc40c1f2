//! Takes out of a target's build folders what a build tool would wrongly keep.
//!
//! make and CMake follow an edit of a source file. But they keep the object of a deleted file, the
//! program of a renamed target, and whatever was built with earlier options.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::record::{Record, Seen};
use super::times::content_of;
use super::{Cache, Inputs, State, caches, prepared};
use crate::backend::local::remove_tree;
use crate::backend::workspace::tree::{hash_of, walk};
use crate::source::{Form, Snapshot};
use crate::suite::{CachePlace, EnvValue, Work};

/// The names of the files that say what to build, and how.
const BUILD_FILES: &str = "CMakeLists.txt *.cmake CMakePresets.json Makefile makefile GNUmakefile \
    *.mk meson.build meson.options meson_options.txt configure setup.py setup.cfg pyproject.toml";
/// CMake reads these only in a new build folder, and make builds nothing again when one changes.
const BUILD_VARIABLES: &str =
    "CC CXX FC HIPCXX *FLAGS CMAKE_* GPU_ARCHS GPU_TARGETS AMDGPU_TARGETS PYTORCH_ROCM_ARCH";
/// A cache that has one of these files is a build folder, wherever it lies.
const PRODUCTS: &str = "CMakeCache.txt build.ninja *.o";
/// Ninja has each object's command and headers in these logs, so it never uses an outdated one.
const NINJA_LOG: &str = ".ninja_log";
const KEPT_FOR_NINJA: &str = ".ninja_log .ninja_deps *.o";

struct Names(Vec<WildMatch>);

impl Names {
    fn new(patterns: &str) -> Self {
        Self(patterns.split_whitespace().map(WildMatch::new).collect())
    }

    fn has(&self, path: impl AsRef<Path>) -> bool {
        let name = path.as_ref().file_name().unwrap_or_default().to_string_lossy();
        self.0.iter().any(|pattern| pattern.matches(&name))
    }
}

/// Hashes of how the caches are filled.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Recipe {
    /// The command of `prepare`.
    command: u64,
    /// The build variables, and the build files among the inputs of `prepare`.
    of_prepare: u64,
    /// The other build files.
    of_jobs: u64,
}

impl Recipe {
    /// Steps that have no container also get this process's variables.
    pub fn of(work: &Work, has_container: bool, snapshot: &Snapshot, inputs: &Inputs) -> Self {
        let mut variables: Vec<(OsString, OsString)> = Vec::new();
        if !has_container {
            variables.extend(std::env::vars_os());
            variables.sort();
        }
        for (name, value) in work.prepare.as_ref().map_or(&work.env, |prepare| &prepare.env) {
            if let EnvValue::Text(text) = value {
                variables.push((name.into(), text.into()));
            }
        }
        let build_variables = Names::new(BUILD_VARIABLES);
        variables.retain(|(name, _)| build_variables.has(name));

        let build_files = Names::new(BUILD_FILES);
        let files = snapshot.items.iter().filter(|(path, _)| build_files.has(path));
        let files = files.map(|(path, item)| (path, content_of(&item.form)));
        let (of_prepare, of_jobs): (Vec<_>, Vec<_>) =
            files.partition(|(path, _)| inputs.contains(path));
        Self {
            command: hash_of(work.prepare.as_ref().map(|prepare| &prepare.run)),
            of_prepare: hash_of((variables, of_prepare)),
            of_jobs: hash_of(of_jobs),
        }
    }
}

/// What can no longer be trusted in a build folder, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outdated {
    Nothing,
    WhatJobsBuilt,
    Everything,
}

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

/// Whether a cache outside the workspace holds what was built from the source. The others, such as
/// ccache's and pip's, go by contents, and stay right whatever happens to the source.
fn holds_products(cache: &Cache, lost_stems: &HashSet<&OsStr>) -> bool {
    let products = Names::new(PRODUCTS);
    let is_of_a_lost_file =
        |path: &Path| path.file_prefix().is_some_and(|it| lost_stems.contains(it));
    let mut files = walk(&cache.folder).filter(|(_, metadata)| metadata.is_file());
    files.any(|(path, _)| products.has(&path) || is_of_a_lost_file(&path))
}

fn ninja_folders(cache: &Cache) -> Vec<PathBuf> {
    let logs = walk(&cache.folder).filter(|(path, _)| path.ends_with(NINJA_LOG));
    logs.filter_map(|(log, _)| Some(cache.folder.join(log.parent()?))).collect()
}

impl State {
    /// `record` is still that of the last run.
    pub(super) fn remove_outdated_builds(
        &self,
        record: &Record,
        snapshot: &Snapshot,
        recipe: Recipe,
    ) -> io::Result<()> {
        let seen = record.seen.iter().map(|(path, seen)| (Path::new(path), seen));
        let lost: Vec<_> = seen.filter(|(path, seen)| is_lost(path, seen, snapshot)).collect();
        let has_lost_an_input = lost.iter().any(|(_, seen)| seen.is_input);
        let by_loss = if has_lost_an_input || recipe.command != record.recipe.command {
            Outdated::Everything
        } else if lost.is_empty() {
            Outdated::Nothing
        } else {
            Outdated::WhatJobsBuilt
        };
        let by_build_files = if recipe.of_prepare != record.recipe.of_prepare {
            Outdated::Everything
        } else if recipe.of_jobs != record.recipe.of_jobs {
            Outdated::WhatJobsBuilt
        } else {
            Outdated::Nothing
        };
        if by_loss.max(by_build_files) == Outdated::Nothing {
            return Ok(());
        }

        let lost_stems = lost.iter().filter_map(|(path, _)| path.file_prefix()).collect();
        let kept_for_ninja = Names::new(KEPT_FOR_NINJA);
        let top = self.folder().join(caches::FOLDER);
        for cache in &self.caches {
            if !matches!(cache.place, CachePlace::Workspace(_)) {
                // It goes whole, so that it starts again with what the image has at its place.
                if holds_products(cache, &lost_stems) {
                    remove_tree(&cache.folder)?;
                }
                continue;
            }
            let ninja_folders = ninja_folders(cache);
            caches::prune(&cache.folder, &mut |path: &Path, metadata: &Metadata| {
                let is_checked_by_ninja = kept_for_ninja.has(path)
                    && ninja_folders.iter().any(|folder| path.starts_with(folder));
                let outdated =
                    if is_checked_by_ninja { by_loss } else { by_loss.max(by_build_files) };
                let name = path.strip_prefix(&top).unwrap_or(path).as_os_str();
                let is_as_prepared =
                    record.prepared_in_caches.get(name) == Some(&Some(prepared::mark_of(metadata)));
                Ok(match outdated {
                    Outdated::Nothing => false,
                    Outdated::WhatJobsBuilt => !is_as_prepared,
                    Outdated::Everything => true,
                })
            })?;
        }
        Ok(())
    }
}
