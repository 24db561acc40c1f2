//! Brings back what a step was asked for, and finds which source files it changed.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::keep::{Keeper, cut, is_file};
use super::workspace::Returned;
use super::{Destination, Part, Pristine, Sandbox, blocking};
use crate::outcome::Fault;
use crate::plan::{Outputs, Step};
use crate::source::{Content, Manifest};
use crate::store::{FileKind, Witness};

#[derive(Default)]
pub struct Collected {
    /// The source files that the step changed or deleted, if it was asked.
    pub changed: Option<Vec<String>>,
    pub witness: Option<Witness>,
    /// What the workspace held at the end, if it was read.
    pub workspace: Option<Manifest>,
    /// The artifacts that are as the step found them.
    pub inherited: Vec<String>,
    /// The files from which a secret was struck.
    pub struck: Vec<String>,
}

/// The state of one collection, which goes to a blocking thread for each tar and comes back.
struct Collector {
    keeper: Keeper,
    outputs: Outputs,
    pristine: Arc<Pristine>,
    /// Paths of the workspace.
    kept: BTreeSet<PathBuf>,
}

/// Fills in `collected` as far as it gets, even if it then fails.
pub async fn collect(
    sandbox: &dyn Sandbox,
    step: &Step,
    pristine: Arc<Pristine>,
    to: Destination,
    collected: &mut Collected,
) -> Result<(), Fault> {
    let keeper = Keeper::new(to, step.role.folder());
    let mut collector = Some(Collector {
        keeper,
        outputs: step.outputs.clone(),
        pristine: pristine.clone(),
        kept: BTreeSet::new(),
    });
    let result = async {
        if step.outputs.script_files {
            read(&mut collector, sandbox.archive(Part::ScriptFiles), |it, tar| {
                it.keeper.keep_script_files(tar)
            })
            .await?;
        }
        if step.outputs.reads_workspace() {
            let after = read_workspace(&mut collector, sandbox).await?;
            fetch_the_rest(&mut collector, sandbox, &after).await?;
            if step.outputs.changes {
                compare(&pristine, &after, step, collected);
            }
            let is_inherited = |path: &&PathBuf| pristine.files.0.get(*path) == after.0.get(*path);
            let inherited = artifacts(&step.outputs, &after).filter(is_inherited);
            collected.inherited =
                inherited.map(|path| path.to_string_lossy().into_owned()).collect();
            collected.workspace = Some(after);
        }
        Ok(())
    };
    let result = result.await;
    collected.struck = collector.map(|it| it.keeper.struck).unwrap_or_default();
    result
}

/// Gives the collector and the tar, if there is one, to `work` on a blocking thread.
async fn read<T: Send + 'static>(
    collector: &mut Option<Collector>,
    tar: Option<Box<dyn Read + Send>>,
    work: impl FnOnce(&mut Collector, Box<dyn Read + Send>) -> Result<T, Fault> + Send + 'static,
) -> Result<Option<T>, Fault> {
    let Some((tar, mut own)) = tar.and_then(|tar| Some((tar, collector.take()?))) else {
        return Ok(None);
    };
    let (result, own) = blocking(move || (work(&mut own, tar), own)).await?;
    *collector = Some(own);
    result.map(Some)
}

/// Reads only the changes where the sandbox has them whole, and else all of the workspace.
async fn read_workspace(
    collector: &mut Option<Collector>,
    sandbox: &dyn Sandbox,
) -> Result<Manifest, Fault> {
    let changes = |it: &mut Collector, tar| Ok(it.read_files(tar, true)?.applied_to(&it.pristine));
    if let Some(after) = read(collector, sandbox.archive(Part::Changes), changes).await?.flatten() {
        return Ok(after);
    }
    tracing::debug!("reading the whole workspace");
    let whole = |it: &mut Collector, tar| Ok(Manifest(it.read_files(tar, false)?.files));
    let after = read(collector, sandbox.archive(Part::Workspace), whole).await?;
    after.ok_or_else(|| Fault::internal("a sandbox has no workspace"))
}

fn is_artifact(outputs: &Outputs, path: &Path) -> bool {
    outputs.artifacts.iter().any(|glob| glob.covers(path))
}

fn artifacts<'a>(
    outputs: &'a Outputs,
    workspace: &'a Manifest,
) -> impl Iterator<Item = &'a PathBuf> {
    let files = workspace.0.iter().filter(|(_, content)| matches!(content, Content::File(_)));
    files.map(|(path, _)| path).filter(|path| is_artifact(outputs, path))
}

/// Fetches, one by one, the files that did not pass by under their own names: those behind a
/// linked folder, hard links, those in a mount, and artifacts that the step did not change.
async fn fetch_the_rest(
    collector: &mut Option<Collector>,
    sandbox: &dyn Sandbox,
    after: &Manifest,
) -> Result<(), Fault> {
    let Some(Collector { outputs, pristine, kept, .. }) = collector else { return Ok(()) };
    let pristine = pristine.clone();
    let missing: BTreeSet<_> = outputs
        .files
        .iter()
        .map(|path| PathBuf::from(&path.0))
        .filter(|path| !kept.contains(path))
        .collect();
    let unchanged: Vec<_> =
        artifacts(outputs, after).filter(|path| !kept.contains(*path)).cloned().collect();
    for path in unchanged {
        read(collector, sandbox.archive(Part::File(&path)), move |it, tar| it.read_one(tar, &path))
            .await?;
    }
    for path in missing {
        let written = match after.locate(&path).filter(|place| !pristine.is_mounted(place)) {
            Some(place) => {
                let was_removed = pristine.files.locate(&path).as_ref() == Some(&place);
                let (before, after) = (pristine.files.0.get(&place), after.0.get(&place));
                matches!(after, Some(Content::File(_))) && (was_removed || before != after)
            }
            None => sandbox.wrote_in_mount(&path).await?,
        };
        let tar = written.then(|| sandbox.archive(Part::File(&path))).flatten();
        read(collector, tar, move |it, tar| it.read_one(tar, &path)).await?;
    }
    Ok(())
}

fn compare(pristine: &Pristine, after: &Manifest, step: &Step, collected: &mut Collected) {
    let stale =
        step.inputs.stale.iter().filter_map(|path| pristine.files.locate(Path::new(&path.0)));
    let rewritten: BTreeSet<_> = stale.collect();
    let is_source =
        |path: &PathBuf| pristine.source.manifest.0.contains_key(path) && !rewritten.contains(path);
    let changed = pristine
        .files
        .0
        .iter()
        .filter(|(path, before)| is_source(path) && after.0.get(*path) != Some(before));
    collected.changed =
        Some(changed.map(|(path, _)| path.to_string_lossy().into_owned()).collect());
    collected.witness =
        pristine.witness().filter(|path| !rewritten.contains(*path)).and_then(|path| {
            let (before, after) = (pristine.files.0.get(path)?.to_string(), after.0.get(path));
            Some(Witness {
                path: path.to_string_lossy().into_owned(),
                before,
                after: after.map(ToString::to_string),
            })
        });
}

impl Collector {
    fn keep(
        &mut self,
        path: &Path,
        mode: u32,
        size: u64,
        content: &mut dyn Read,
    ) -> Result<(), Fault> {
        if !self.kept.insert(path.to_owned()) {
            return Ok(());
        }
        self.keeper.keep(&Path::new(FileKind::Outputs.file_name()).join(path), mode, size, content)
    }

    fn read_files(&mut self, tar: impl Read, is_changes: bool) -> Result<Returned, Fault> {
        let pristine = self.pristine.clone();
        Returned::read(tar, is_changes, &pristine, &mut |path, mode, size, content| {
            let is_expected = self.outputs.files.iter().any(|wanted| path == Path::new(&wanted.0));
            match is_expected || is_artifact(&self.outputs, path) {
                true => self.keep(path, mode, size, content),
                false => Ok(()),
            }
        })
    }

    fn read_one(&mut self, tar: impl Read, path: &Path) -> Result<(), Fault> {
        let mut tar = tar::Archive::new(tar);
        match tar.entries().map_err(cut)?.next().transpose().map_err(cut)? {
            Some(mut entry) if is_file(&entry) => {
                self.keep(path, entry.header().mode().map_err(cut)?, entry.size(), &mut entry)
            }
            _ => Ok(()),
        }
    }
}
