//! Describes what a workspace holds when a step starts: the source, or what `prepare` made of it.
//! The back ends set up each sandbox from a [`Start`], and `changes` compares with it afterwards.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::Kind;
use super::shared_folder::SharedFolder;
use crate::backend::Site;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::{Content, Entry, Snapshot, locate};
use crate::suite::Job;

/// A file or a link of the source, as steps find it. `unchanged` compares with this.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SourceFile {
    pub content: Content,
    pub size: u64,
}

/// Where a path of the workspace leads, once the links above it are followed.
#[derive(Debug, PartialEq)]
pub enum Place {
    /// To this path in the step's own copy.
    Own(PathBuf),
    /// Into a mount or a cache, or out of the workspace.
    Shared,
}

/// A file to plant before the step starts.
#[derive(Clone)]
pub struct Canary {
    pub path: PathBuf,
    pub text: String,
    /// The folders above it that must be made first, from the top down.
    pub folders: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Start {
    /// Everything in the workspace, except what lies in a mount or a cache.
    pub entries: BTreeMap<PathBuf, Kind>,
    pub(super) links: HashMap<PathBuf, PathBuf>,
    pub(super) source: BTreeMap<PathBuf, SourceFile>,
    /// The paths of the workspace that a mount or a cache covers.
    pub mounted: Vec<PathBuf>,
    pub(super) shared: Vec<SharedFolder>,
}

impl Start {
    /// The start of a target's steps before any `prepare`.
    pub fn of_source(snapshot: &Snapshot, site: &Site, setup: &Job) -> Self {
        let mut start = Self { shared: SharedFolder::all_of(site, setup), ..Self::default() };
        for (path, entry) in &snapshot.listing.entries {
            let kind = match entry {
                Entry::Folder => Kind::Folder,
                Entry::File => Kind::File,
                Entry::Link(target) => {
                    start.links.insert(path.clone(), target.clone());
                    Kind::Link
                }
            };
            start.entries.insert(path.clone(), kind);
        }
        for (path, content) in &snapshot.manifest.0 {
            let size = snapshot.sizes.get(path).copied().unwrap_or(0);
            start.source.insert(path.clone(), SourceFile { content: content.clone(), size });
        }
        for place in setup.work.mounted_in_workspace() {
            start.cover(place);
        }
        start
    }

    /// Adds a mount or a cache, which hides whatever the source has at its place.
    fn cover(&mut self, place: PathBuf) {
        // An engine follows links on its way to a mount's place.
        let reached = self.follow(&place);
        for folder in reached.iter().flat_map(|reached| reached.ancestors().skip(1)) {
            if folder != "" {
                self.entries.entry(folder.to_owned()).or_insert(Kind::Folder);
            }
        }
        for covered in [Some(place), reached].into_iter().flatten() {
            self.entries.retain(|path, _| !path.starts_with(&covered));
            self.source.retain(|path, _| !path.starts_with(&covered));
            if !self.mounted.contains(&covered) {
                self.mounted.push(covered);
            }
        }
    }

    /// Where a folder is, once all links are followed; `None` if that is outside the workspace.
    pub fn follow(&self, folder: &Path) -> Option<PathBuf> {
        let inside = locate(&folder.join("file"), |path| self.target_of(path))?;
        inside.parent().map(Path::to_owned)
    }

    pub(super) fn target_of(&self, link: &Path) -> Option<&Path> {
        self.links.get(link).map(PathBuf::as_path)
    }

    /// Adds something that the image's own `/workspace` has and the source lacks.
    pub fn add(&mut self, path: PathBuf, kind: Kind, target: Option<PathBuf>) {
        if let Some(target) = target {
            self.links.insert(path.clone(), target);
        }
        self.entries.insert(path, kind);
    }

    pub fn is_source(&self, path: &Path) -> bool {
        self.source.contains_key(path)
    }

    /// Records that a source file holds something else in this sandbox, at the same size.
    pub fn rewrite(&mut self, path: &Path, content: Content) {
        if let Some(file) = self.source.get_mut(path) {
            file.content = content;
        }
    }

    pub fn is_mounted(&self, path: &Path) -> bool {
        self.mounted.iter().any(|mount| path.starts_with(mount))
    }

    pub(super) fn place_of(&self, path: &Path) -> Place {
        self.place(locate(path, |link| self.target_of(link)))
    }

    pub(super) fn place(&self, located: Option<PathBuf>) -> Place {
        match located {
            Some(path) if !self.is_mounted(&path) => Place::Own(path),
            _ => Place::Shared,
        }
    }

    /// The source files that a script can name.
    fn named_files(&self) -> impl DoubleEndedIterator<Item = (&Path, u64)> {
        let files = self.source.iter().filter(|(_, file)| matches!(file.content, Content::File(_)));
        let named = files.filter(|(path, _)| path.to_str().is_some());
        named.map(|(path, file)| (path.as_path(), file.size))
    }

    /// The smallest source file, which is read back from each gate as the control of `unchanged`.
    pub fn witness(&self) -> Option<&Path> {
        self.named_files().min_by_key(|&(_, size)| size).map(|(path, _)| path)
    }

    /// The first and the last file of the source. If a sandbox has both, the source has arrived.
    pub fn first_and_last_file(&self) -> Vec<&Path> {
        let ends = [self.named_files().next(), self.named_files().next_back()];
        ends.into_iter().flatten().map(|(path, _)| path).collect()
    }

    /// The old copies of files that the step must write. They are removed before it starts, since a
    /// tool such as make would otherwise see nothing to do. Nothing is removed from a shared folder.
    pub fn stale_files(&self, step: &Step) -> Vec<String> {
        let mut stale = Vec::new();
        for path in &step.inputs.stale {
            if let Place::Own(own) = self.place_of(Path::new(&path.0))
                && self.entries.get(&own).is_some_and(|&kind| kind != Kind::Folder)
                && let Some(own) = own.to_str()
            {
                stale.push(own.to_owned());
            }
        }
        stale
    }

    /// The step's canary, if it has one. It may land nowhere but in the step's own copy.
    pub fn canary(&self, step: &Step) -> Result<Option<Canary>, Fault> {
        let Some((given, text)) = &step.inputs.planted else { return Ok(None) };
        let holds_a_mount = |path: &Path| self.mounted.iter().any(|mount| mount.starts_with(path));
        let path = match self.place_of(Path::new(&given.0)) {
            Place::Own(path) if !holds_a_mount(&path) => path,
            _ => {
                return Err(Fault::unproved(format!(
                    "the canary {given} lies behind a link that leads out of the job's copy of the source; plant it elsewhere"
                )));
            }
        };
        let is_missing = |folder: &&Path| *folder != "" && !self.entries.contains_key(*folder);
        let mut folders: Vec<_> =
            path.ancestors().skip(1).filter(is_missing).map(Path::to_owned).collect();
        folders.reverse();
        Ok(Some(Canary { path, text: text.clone(), folders }))
    }
}
