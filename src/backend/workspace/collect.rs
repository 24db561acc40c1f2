//! Reads a sandbox after its step: it keeps the files that were asked for, and finds which source
//! files changed. Only those files are read, so the cost does not grow with the rest.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::changes::After;
use super::start::{Place, SourceFile};
use super::written::FileState;
use super::{Before, Differences, Files, Found, Kind, Start, Wanted};
use crate::backend::keep::{Keeper, Purpose, copy_failed};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::Content;
use crate::store::digest::Hashing;
use crate::store::{Witness, WorkspaceRecord};

/// Fills in `record` as far as it gets, even if it then fails.
pub fn collect(
    files: &Files,
    differences: &Differences,
    start: &Start,
    before: &Before,
    step: &Step,
    keeper: &mut Keeper,
    record: &mut WorkspaceRecord,
) -> Result<(), Fault> {
    if step.outputs.script_files {
        files.read_script_files(&mut |found| keeper.keep_script_file(found))?;
    }
    if !step.outputs.reads_workspace() {
        return Ok(());
    }
    let after = After::read(start, differences, files).map_err(copy_failed)?;
    let mut collector = Collector {
        start,
        after: &after,
        before,
        step,
        keeper,
        source: BTreeMap::new(),
        handled: HashSet::new(),
        inherited: Vec::new(),
    };
    collector.read_own_files(files)?;
    collector.read_linked_files(files)?;
    collector.read_shared_files(files)?;

    record.inherited = std::mem::take(&mut collector.inherited);
    record.near_misses = super::near_miss::near_misses(&after, step);
    if step.outputs.changes {
        collector.compare_source(record);
    }
    Ok(())
}

struct Collector<'a> {
    start: &'a Start,
    after: &'a After<'a>,
    before: &'a Before,
    step: &'a Step,
    keeper: &'a mut Keeper,
    /// The source files that were read again, as they are now.
    source: BTreeMap<PathBuf, SourceFile>,
    /// The files that have been kept, or found to be stale.
    handled: HashSet<PathBuf>,
    inherited: Vec<String>,
}

impl Collector<'_> {
    fn is_expected_by_name(&self, path: &Path) -> bool {
        self.step.outputs.files.iter().any(|expected| Path::new(&expected.0) == path)
    }

    /// Why the file is to be kept, if it is.
    fn purpose_of(&self, path: &Path) -> Option<Purpose> {
        let outputs = &self.step.outputs;
        if self.is_expected_by_name(path) || outputs.globs.iter().any(|glob| glob.matches(path)) {
            Some(Purpose::Evidence)
        } else if outputs.artifacts.iter().any(|glob| glob.covers(path)) {
            Some(Purpose::Artifact)
        } else {
            None
        }
    }

    /// Reads the step's own copy in one pass: the files to keep, and the source that it touched.
    fn read_own_files(&mut self, files: &Files) -> Result<(), Fault> {
        let outputs = &self.step.outputs;
        let compared = self.after.touched.keys().copied().chain(self.start.witness());
        let compared = compared.filter(|path| outputs.changes && self.start.is_source(path));
        let has_patterns = !outputs.globs.is_empty() || !outputs.artifacts.is_empty();
        let at_start = self.start.entries.keys().take_while(|_| has_patterns).map(PathBuf::as_path);
        let named = outputs.files.iter().map(|path| Path::new(&path.0));
        let kept = self.after.touched.keys().copied().chain(at_start).chain(named).filter(|path| {
            self.purpose_of(path).is_some() && self.after.kind(path) == Some(Kind::File)
        });
        let with_kind = |path: &Path| Some((path.to_owned(), self.after.kind(path)?));
        let wanted: Wanted = compared.chain(kept).filter_map(with_kind).collect();
        files.read(&wanted, &mut |found| self.read_own_file(found))
    }

    fn read_own_file(&mut self, found: Found) -> Result<(), Fault> {
        let path = found.path;
        let size = found.size;
        let original = self.start.source.get(path);
        let content = match (found.kind, self.purpose_of(path)) {
            (Kind::Link, _) => found.target.map(Content::Link),
            (Kind::File, Some(purpose)) => self.keep(path, purpose, found)?.map(Content::File),
            // Another size already shows the change, and the file may now be huge.
            (Kind::File, None) if original.is_none_or(|original| original.size != size) => None,
            (Kind::File, None) => {
                Some(Content::File(Hashing::new(found.content).finish().map_err(copy_failed)?))
            }
            (Kind::Folder | Kind::Other, _) => None,
        };
        if let Some(content) = content
            && original.is_some()
        {
            self.source.insert(path.to_owned(), SourceFile { content, size });
        }
        Ok(())
    }

    /// Reads the expected files that lie in the step's own copy, but behind a linked folder.
    fn read_linked_files(&mut self, files: &Files) -> Result<(), Fault> {
        for expected in &self.step.outputs.files {
            let name = Path::new(&expected.0);
            if let Place::Own(real) = self.after.place_of(name)
                && real != name
                && self.after.kind(&real) == Some(Kind::File)
            {
                let wanted = Wanted::from([(real, Kind::File)]);
                files.read(&wanted, &mut |found| {
                    self.keep(name, Purpose::Evidence, found).map(drop)
                })?;
            }
        }
        Ok(())
    }

    fn read_shared_files(&mut self, files: &Files) -> Result<(), Fault> {
        let mut wanted = self.before.shared_candidates(files)?;
        wanted.retain(|path, _| !self.handled.contains(path));
        files.read(&wanted, &mut |found| self.keep(found.path, Purpose::Evidence, found).map(drop))
    }

    /// Keeps a file as `name`, and records whether the step wrote it. Returns its digest, if
    /// there was a file at its path before.
    fn keep(
        &mut self,
        name: &Path,
        purpose: Purpose,
        found: Found,
    ) -> Result<Option<String>, Fault> {
        let Found { path, kind, mode, size, modified, content, .. } = found;
        if kind != Kind::File || !self.handled.insert(name.to_owned()) {
            return Ok(None);
        }
        // Only a file that was there before needs a digest here, and arrays are large.
        let (kept, digest) = if self.before.has(path) || self.start.source.contains_key(path) {
            let mut content = Hashing::new(content);
            let kept = self.keeper.keep_output(name, purpose, mode, size, &mut content)?;
            (kept, Some(content.finish().map_err(copy_failed)?))
        } else {
            (self.keeper.keep_output(name, purpose, mode, size, content)?, None)
        };
        let now = FileState { size, modified, digest };
        // Artifacts are not measured beforehand, so only an untouched one is known to be old.
        let is_old = match purpose {
            Purpose::Evidence => !self.before.was_written(self.start, path, &now),
            Purpose::Artifact => !self.after.is_touched(path),
        };
        if is_old && self.is_expected_by_name(name) {
            self.keeper.discard(&kept)?;
        } else if is_old {
            self.inherited.push(self.keeper.name_of(&kept));
        }
        Ok(now.digest)
    }

    fn compare_source(&self, record: &mut WorkspaceRecord) {
        let stale = self.start.stale_files(self.step);
        let stale: BTreeSet<_> = stale.iter().map(Path::new).collect();
        let mut changed = Vec::new();
        let was_read = self.source.keys().map(PathBuf::as_path);
        for path in BTreeSet::from_iter(self.after.touched.keys().copied().chain(was_read)) {
            // A touched file that was not read is gone, or was seen to differ without reading it.
            let now = self.source.get(path).map(|file| &file.content);
            let then = self.start.source.get(path).map(|file| &file.content);
            if then.is_some() && now != then && !stale.contains(path) {
                changed.push(path.to_string_lossy().into_owned());
            }
        }
        record.changed = Some(changed);
        let witness = self.start.witness().filter(|path| !stale.contains(path));
        record.witness = witness.map(|path| Witness {
            path: path.to_string_lossy().into_owned(),
            before: self.start.source[path].content.to_string(),
            after: self.source.get(path).map(|file| file.content.to_string()),
        });
    }
}
