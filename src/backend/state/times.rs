//! Gives the source's files times that follow their contents.
//!
//! Build tools go by times. So a file whose bytes differ from what the state last saw gets a time
//! that is later than everything in the state, and any other file keeps the time that it had.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::record::{Record, Seen};
use super::{Inputs, State, caches, prepared};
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
    /// Brings the state up to date with today's source and the `command` of `prepare`. Returns the
    /// time of each of the source's paths.
    pub fn follow_source(
        &self,
        snapshot: &Snapshot,
        inputs: &Inputs,
        command: Option<Vec<String>>,
    ) -> io::Result<HashMap<OsString, FileTime>> {
        let mut record = self.record();
        if self.caches.is_empty() && record.prepared.is_none() {
            record.seen.clear();
        }
        self.forget_deleted_files(&mut record, snapshot)?;
        // CMake remembers an option that is no longer given, and nothing removes an old program.
        let command = hash_of(command);
        let has_new_command = std::mem::replace(&mut record.command, command) != command;
        if has_new_command {
            self.prune_workspace_caches(&mut |_, _| Ok(true))?;
        }

        let is_copied =
            |path: &Path| record.prepared.iter().any(|it| it.copied.contains(path.as_os_str()));
        let mut later = None;
        let mut seen = HashMap::new();
        for (path, item) in &snapshot.items {
            let content = Some(content_of(&item.form));
            let time = match record.seen.get(path.as_os_str()) {
                Some(then) if then.content == content => then.time,
                _ if record.seen.is_empty() => item.stamp.modified,
                _ => *later.get_or_insert_with(|| self.later_than_everything(&record)),
            };
            // What is built from a folder is built from the files in it.
            let is_input =
                !matches!(item.form, Form::Folder(_)) && (inputs.contains(path) || is_copied(path));
            seen.insert(path.into(), Seen { content, time, is_input });
        }
        if has_new_command || seen != record.seen {
            record.seen.clone_from(&seen);
            record.write(self.folder())?;
        }
        // What a step builds must be later still. A time that is far ahead cannot be waited for.
        let wait = later.unwrap_or_default().since(FileTime::now());
        if !wait.is_zero() && wait <= 2 * MARGIN {
            std::thread::sleep(wait + FileTime::TICK);
        }
        Ok(seen.into_iter().map(|(path, seen)| (path, seen.time)).collect())
    }

    fn later_than_everything(&self, record: &Record) -> FileTime {
        let folders = [caches::FOLDER, prepared::FOLDER].map(|name| self.folder().join(name));
        let files = folders.iter().flat_map(|folder| walk(folder));
        let files = files.filter(|(_, metadata)| !metadata.is_dir());
        let times = files.map(|(_, metadata)| FileTime::modified(&metadata));
        let latest = times.chain(record.seen.values().map(|seen| seen.time)).max();
        latest.unwrap_or_default().plus(MARGIN).max(FileTime::new(FileTime::now().seconds(), 0))
    }

    /// make keeps the object of a deleted file, and a link would still find it. So the loss of an
    /// input empties the caches in the workspace. The loss of another file takes out what jobs built.
    fn forget_deleted_files(&self, record: &mut Record, snapshot: &Snapshot) -> io::Result<()> {
        let is_deleted = |(path, seen): &(&OsString, &Seen)| {
            match snapshot.items.get(Path::new(path)).map(|item| &item.form) {
                None => !Path::new(path).starts_with(".git"),
                Some(Form::Folder(_)) => seen.is_input,
                // make goes by the time of the file that a link leads to, which may be an old one.
                Some(link @ Form::Link(_)) => seen.content != Some(content_of(link)),
                Some(Form::File { .. }) => false,
            }
        };
        let deleted = record.seen.iter().filter(is_deleted);
        let Some(has_lost_an_input) = deleted.map(|(_, seen)| seen.is_input).max() else {
            return Ok(());
        };
        let top = self.folder().join(caches::FOLDER);
        let mut is_unwanted = |path: &Path, metadata: &std::fs::Metadata| {
            let name = path.strip_prefix(&top).unwrap_or(path).as_os_str();
            let now = prepared::mark_of(metadata);
            Ok(has_lost_an_input || record.prepared_in_caches.get(name) != Some(&Some(now)))
        };
        self.prune_workspace_caches(&mut is_unwanted)
    }

    pub(super) fn prune_workspace_caches(&self, is_unwanted: caches::Choice) -> io::Result<()> {
        self.workspace_caches().try_for_each(|cache| caches::prune(&cache.folder, is_unwanted))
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
