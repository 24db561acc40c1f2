//! Gives the source's files times that follow their contents.
//!
//! Build tools go by times. So a file whose bytes differ from what the state last saw gets a time
//! that is later than everything in the state, and any other file keeps the time that it had.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::record::{Record, Seen};
use super::{Inputs, Recipe, State, caches, prepared};
use crate::backend::workspace::tree::{hash_of, walk};
use crate::source::{FileTime, Form, Snapshot};

/// Some tools and file systems compare whole seconds.
const MARGIN: Duration = Duration::from_secs(1);

pub fn content_of(form: &Form) -> u64 {
    match form {
        Form::Folder(names) => hash_of(("folder", names)),
        Form::File { digest, is_executable, .. } => hash_of((digest, is_executable)),
        Form::Link(target) => hash_of(("link", target)),
    }
}

impl State {
    /// Brings the state up to date with today's source and `recipe`. Returns the
    /// time of each of the source's paths, and notices of what was removed.
    pub fn follow_source(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs,
        recipe: Recipe,
        in_suite: &BTreeSet<String>,
    ) -> io::Result<(HashMap<OsString, FileTime>, Vec<String>)> {
        let mut record = self.record();
        if self.caches.is_empty() && record.prepared.is_none() {
            record.seen.clear();
        }
        let notices = self.remove_outdated_builds(&record, snapshot, &recipe, in_suite)?;
        let recipe = recipe.with_other_jobs_of(&record.recipe, in_suite);

        let is_copied =
            |path: &Path| record.prepared.iter().any(|it| it.copied.contains(path.as_os_str()));
        // CMake looks at its globs again only if it finds one of these changed.
        let is_new = |path: &PathBuf| !record.seen.contains_key(path.as_os_str());
        let has_new_file = snapshot.manifest.0.keys().any(is_new);
        let is_renewed = |path: &Path| has_new_file && path.ends_with("CMakeLists.txt");
        let mut later = None;
        let mut seen = HashMap::new();
        for (path, item) in &snapshot.items {
            let content = Some(content_of(&item.form));
            let time = match record.seen.get(path.as_os_str()) {
                Some(then) if then.content == content && !is_renewed(path) => then.time,
                _ if record.seen.is_empty() => item.stamp.modified,
                _ => *later.get_or_insert_with(|| self.later_than_everything(&record)),
            };
            // What is built from a folder is built from the files in it.
            let is_input =
                !matches!(item.form, Form::Folder(_)) && (inputs.contains(path) || is_copied(path));
            seen.insert(path.into(), Seen { content, time, is_input });
        }
        if recipe != record.recipe || seen != record.seen {
            record.recipe = recipe;
            record.seen.clone_from(&seen);
            record.write(self.folder())?;
        }
        // What a step builds must be later still. A time that is far ahead cannot be waited for.
        let wait = later.unwrap_or_default().since(FileTime::now());
        if !wait.is_zero() && wait <= 2 * MARGIN {
            std::thread::sleep(wait + FileTime::TICK);
        }
        Ok((seen.into_iter().map(|(path, seen)| (path, seen.time)).collect(), notices))
    }

    fn later_than_everything(&self, record: &Record) -> FileTime {
        let folders = [caches::FOLDER, prepared::FOLDER].map(|name| self.folder().join(name));
        let files = folders.iter().flat_map(|folder| walk(folder));
        let files = files.filter(|(_, metadata)| !metadata.is_dir());
        let times = files.map(|(_, metadata)| FileTime::modified(&metadata));
        // What `prepare` left in an image is older than the second after its result was saved.
        let in_image = record.prepared.as_ref().filter(|it| it.outside.is_some());
        let saved = in_image.and_then(|it| humantime::parse_rfc3339(&it.time).ok());
        let latest = times.chain(saved.map(|time| FileTime::of(time).plus(MARGIN))).max();
        latest.unwrap_or_default().plus(MARGIN).max(FileTime::new(FileTime::now().seconds(), 0))
    }

    /// A step that could write in the caches wrote these source files, so it may have built from
    /// other bytes than the source has.
    pub fn distrust<'a>(&self, paths: impl Iterator<Item = &'a Path>) -> io::Result<()> {
        let mut record = self.record();
        let mut has_changed = false;
        for path in paths.filter(|path| !path.starts_with(".git")) {
            if let Some(seen) = record.seen.get_mut(path.as_os_str()) {
                has_changed |= seen.content.take().is_some();
            }
        }
        if has_changed { record.write(self.folder()) } else { Ok(()) }
    }
}
