//! Keeps what `prepare` left as a layer over the source, and decides whether a later run may start
//! from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layer::Layer;
use super::times::content_of;
use super::{Inputs, State, caches};
use crate::backend::local::remove_tree;
use crate::backend::workspace::layout::WORKSPACE;
use crate::backend::workspace::tree::{Tree, hash_of, tree_of, walk};
use crate::inventory::Installed;
use crate::source::{FileTime, Form, Snapshot};

pub const FOLDER: &str = "prepared";
/// In that folder: the layer's files, and those that a back end keeps.
const LAYER: &str = "layer";
const OUTSIDE: &str = "outside";

/// For each thing, by a name for messages, a text that changes when it does.
pub type Fingerprints = BTreeMap<String, String>;

/// What a result was made from, and what it holds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Prepared {
    /// When `prepare` ran.
    pub time: String,
    pub settings: Fingerprints,
    pub(in crate::backend) files: Fingerprints,
    pub layer: Layer,
    /// Shows that nobody has deleted the layer's files to free space.
    pub(in crate::backend) listing: u64,
    /// The source files of which it left a copy, and the folders that it copied.
    pub copied: BTreeSet<OsString>,
    /// The back end's name for what it wrote outside the sandbox's folders.
    pub outside: Option<String>,
    /// The source files that it changed or deleted.
    pub changed: Option<Vec<String>>,
    pub installed: Installed,
}

/// A file's size, time and mode, which show whether a job has changed it in a cache.
pub type Mark = (u64, FileTime, u32);

pub fn mark_of(metadata: &Metadata) -> Mark {
    if metadata.is_dir() {
        Default::default()
    } else {
        (metadata.len(), FileTime::modified(metadata), metadata.mode())
    }
}

/// A build remembers that a step is done by a file that is empty, or is named for that.
fn is_stamp(path: &Path, metadata: &Metadata) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_named = ["stamp", "done", "installed"].iter().any(|word| name.ends_with(word));
    metadata.is_file() && (metadata.len() == 0 || is_named)
}

/// The name of the first entry that is not the same in both.
pub(super) fn first_difference(then: &Fingerprints, now: &Fingerprints) -> Option<String> {
    then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name)).cloned()
}

fn listing_of(files: &Tree) -> u64 {
    hash_of(files.iter().map(|(path, node)| (path, node.size())).collect::<Vec<_>>())
}

impl Prepared {
    /// Of the inputs, of what was copied, and of the source at the paths where `prepare` wrote.
    fn fingerprints(&self, snapshot: &Snapshot, inputs: &Inputs, files: &Tree) -> Fingerprints {
        let mut all = Fingerprints::new();
        for (path, item) in &snapshot.items {
            let is_copied = self.copied.contains(path.as_os_str());
            let in_sandbox = Path::new(WORKSPACE).join(path);
            let is_written = files.contains_key(&in_sandbox) || self.layer.removes(&in_sandbox);
            if !is_copied && !is_written && !inputs.contains(path) {
                continue;
            }
            // The names in a folder matter only to a copy of it.
            let is_only_there = matches!(item.form, Form::Folder(_)) && !is_copied;
            let content = if is_only_there { 0 } else { content_of(&item.form) };
            // Two names that are not UTF-8 may be shown alike.
            *all.entry(path.display().to_string()).or_default() += &content.to_string();
        }
        all
    }
}

impl State {
    pub fn layer_folder(&self) -> PathBuf {
        self.folder().join(FOLDER).join(LAYER)
    }

    pub fn outside_folder(&self) -> PathBuf {
        self.folder().join(FOLDER).join(OUTSIDE)
    }

    pub fn saved(&self) -> Option<Prepared> {
        self.record().prepared.clone()
    }

    /// Returns the files of the saved result, or else the first thing that has changed since.
    pub fn check_saved(
        &self,
        saved: &Prepared,
        settings: &Fingerprints,
        snapshot: &Snapshot,
        inputs: &Inputs,
    ) -> Result<Tree, String> {
        let files = tree_of(&self.layer_folder());
        if listing_of(&files) != saved.listing {
            return Err("its saved result".into());
        }
        let changed = first_difference(&saved.settings, settings)
            .or_else(|| {
                first_difference(&saved.files, &saved.fingerprints(snapshot, inputs, &files))
            })
            .or_else(|| self.changed_cache());
        changed.map_or(Ok(files), Err)
    }

    /// A job may have changed what `prepare` built in a cache, as `make clean` does.
    fn changed_cache(&self) -> Option<String> {
        let top = self.folder().join(caches::FOLDER);
        let record = self.record();
        let (path, _) = record.prepared_in_caches.iter().find(|(path, then)| {
            !top.join(path)
                .symlink_metadata()
                .is_ok_and(|now| then.is_none_or(|it| it == mark_of(&now)))
        })?;
        let path = top.join(path);
        let cache = self.caches.iter().find(|cache| path.starts_with(&cache.folder));
        Some(cache.map_or("a cache".into(), |cache| format!("the cache at {}", cache.place)))
    }

    /// Called before `prepare` runs. It may change a cache that the earlier result relies on, even
    /// if it then fails.
    pub fn discard_saved(&self) -> io::Result<()> {
        let mut record = self.record();
        record.prepared = None;
        // A stamp would have the build skip a step whose product goes with the earlier result.
        if record.has_stamps_of_result || self.has_stamps_since(record.preparing_since) {
            for cache in self.workspace_caches() {
                caches::prune(&cache.folder, &mut |_, _| Ok(true))?;
            }
        }
        record.has_stamps_of_result = false;
        record.preparing_since.get_or_insert_with(FileTime::now);
        record.write(self.folder())?;
        remove_tree(&self.folder().join(FOLDER))
    }

    /// Whether a `prepare` that began then, and failed, left a stamp.
    fn has_stamps_since(&self, began: Option<FileTime>) -> bool {
        let Some(began) = began else { return false };
        let mut files = self.workspace_caches().flat_map(|cache| walk(&cache.folder));
        files.any(|(path, file)| is_stamp(&path, &file) && FileTime::changed(&file).is_since(began))
    }

    /// Notes which files of the caches `prepare` has written, now or earlier, and returns them.
    /// `has_result` says whether it also wrote anywhere else.
    pub fn note_prepared_in_caches(&self, has_result: bool) -> Vec<PathBuf> {
        let top = self.folder().join(caches::FOLDER);
        let mut record = self.record();
        let since = record.preparing_since.take().unwrap_or_default();
        let mut written = BTreeMap::new();
        for (path, metadata) in walk(&top).filter(|(path, _)| path.components().count() > 1) {
            let was_written =
                matches!(record.prepared_in_caches.get(path.as_os_str()), Some(Some(_)));
            let is_in_workspace =
                self.workspace_caches().any(|it| top.join(&path).starts_with(&it.folder));
            if was_written || FileTime::changed(&metadata).is_since(since) {
                record.has_stamps_of_result |=
                    has_result && is_in_workspace && is_stamp(&path, &metadata);
                written.insert(path.into_os_string(), Some(mark_of(&metadata)));
            } else if is_in_workspace {
                written.insert(path.into_os_string(), None);
            }
        }
        record.prepared_in_caches = written;
        let own = record.prepared_in_caches.iter().filter(|(_, mark)| mark.is_some());
        own.map(|(path, _)| top.join(path)).collect()
    }

    /// Records how `prepare` ended. With `inputs`, later runs may start from its result.
    pub fn save(
        &self,
        mut prepared: Prepared,
        files: &Tree,
        snapshot: &Snapshot,
        inputs: Option<&Inputs>,
    ) -> io::Result<()> {
        let mut record = self.record();
        if let Some(inputs) = inputs {
            prepared.files = prepared.fingerprints(snapshot, inputs, files);
            prepared.listing = listing_of(files);
            for path in &prepared.copied {
                if let Some(seen) = record.seen.get_mut(path) {
                    seen.is_input = snapshot.manifest.0.contains_key(Path::new(path));
                }
            }
            record.prepared = Some(prepared);
        }
        record.write(self.folder())
    }
}
