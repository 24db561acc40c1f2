//! What a workspace holds before a step, and after it.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tar::Archive;

use super::keep::{below_top, cut, is_file};
use crate::outcome::Fault;
use crate::source::{Content, Manifest, Snapshot};
use crate::store::digest::Hashing;
use crate::suite::WorkPath;

/// Ends a list of names, and each log of a container.
pub const END_MARK: &str = "probegate:end";
pub const CHANGED_FILES: &str = "files";
pub const NAMES: &str = "names";

/// A workspace as each step finds it.
#[derive(Default)]
pub struct Pristine {
    pub source: Arc<Snapshot>,
    pub files: Manifest,
    /// The paths at which the user's own files lie over it.
    pub mounted: Vec<PathBuf>,
}

impl Pristine {
    pub fn new(source: Arc<Snapshot>, mut mounted: Vec<PathBuf>) -> Self {
        let mut files = source.manifest.clone();
        // The engine follows links on its way to a mount's place.
        let reached = mounted
            .iter()
            .filter_map(|mount| Some(files.locate(&mount.join("x"))?.parent()?.to_owned()));
        mounted.extend(reached.filter(|path| !mounted.contains(path)).collect::<Vec<_>>());
        files.0.retain(|path, _| !mounted.iter().any(|mount| path.starts_with(mount)));
        Self { source, files, mounted }
    }

    /// The same source, once `prepare` has made these files of it.
    pub fn with_files(&self, files: Manifest) -> Self {
        Self { source: self.source.clone(), files, mounted: self.mounted.clone() }
    }

    pub fn is_mounted(&self, path: &Path) -> bool {
        self.mounted.iter().any(|mount| path.starts_with(mount))
    }

    pub fn witness(&self) -> Option<&Path> {
        let is_file = |path: &&PathBuf| matches!(self.files.0.get(*path), Some(Content::File(_)));
        let others = self.source.manifest.0.keys().filter(|path| path.to_str().is_some());
        self.source.witness.iter().chain(others).find(is_file).map(PathBuf::as_path)
    }

    /// Where a canary lands, once links are followed. It may not be anywhere but in the job's copy.
    pub fn place_of_canary(&self, canary: &WorkPath) -> Result<PathBuf, Fault> {
        let place = self.files.locate(Path::new(&canary.0));
        let touches = |path: &PathBuf| {
            self.is_mounted(path) || self.mounted.iter().any(|mount| mount.starts_with(path))
        };
        place.filter(|place| !touches(place)).ok_or_else(|| {
            Fault::unproved(format!(
                "the canary {canary} lies behind a link that leads out of the job's copy of the source; plant it elsewhere"
            ))
        })
    }
}

/// What came back from a workspace.
#[derive(Default)]
pub struct Returned {
    pub files: BTreeMap<PathBuf, Content>,
    folders: HashSet<PathBuf>,
    /// Devices and the like, which include an overlay's marks for deleted files.
    others: HashSet<PathBuf>,
    /// What `folders` hold, if the list came whole.
    names: Option<HashSet<PathBuf>>,
}

/// Is shown each plain file as it passes: its path, mode, size and content.
pub type Visit<'a> = &'a mut dyn FnMut(&Path, u32, u64, &mut dyn Read) -> Result<(), Fault>;

impl Returned {
    /// Reads a tar of the whole workspace, or with `is_changes` one of `Part::Changes`.
    pub fn read(
        tar: impl Read,
        is_changes: bool,
        pristine: &Pristine,
        visit: Visit,
    ) -> Result<Self, Fault> {
        let mut returned = Self::default();
        let top = if is_changes { CHANGED_FILES } else { "" };
        let in_workspace =
            |path: &Path| Ok(below_top(path)?.strip_prefix(top).ok().map(Path::to_owned));
        for entry in Archive::new(tar).entries().map_err(cut)? {
            let mut entry = entry.map_err(cut)?;
            let Some(path) = in_workspace(&entry.path().map_err(cut)?)? else {
                if entry.path().map_err(cut)?.ends_with(NAMES) {
                    returned.names = read_names(&mut entry)?;
                }
                continue;
            };
            let (kind, link) = (entry.header().entry_type(), entry.link_name().map_err(cut)?);
            let content = match link.map(|link| link.into_owned()) {
                _ if pristine.is_mounted(&path) => continue,
                Some(first) if kind.is_hard_link() => {
                    in_workspace(&first)?.and_then(|first| returned.files.get(&first).cloned())
                }
                Some(target) => Some(Content::Link(target)),
                None if is_file(&entry) => {
                    let (mode, size) = (entry.header().mode().map_err(cut)?, entry.size());
                    let mut content = Hashing::new(&mut entry);
                    visit(&path, mode, size, &mut content)?;
                    Some(Content::File(content.finish().map_err(cut)?))
                }
                None => None,
            };
            match content {
                Some(content) => drop(returned.files.insert(path, content)),
                None if kind.is_dir() => drop(returned.folders.insert(path)),
                None => drop(returned.others.insert(path)),
            }
        }
        Ok(returned)
    }

    /// The workspace that these changes make of `pristine`; `None` if they cannot be trusted to be
    /// all of them.
    pub fn applied_to(&self, pristine: &Pristine) -> Option<Manifest> {
        let names = self.names.as_ref()?;
        let is_listed = |path: &Path| {
            names.contains(path) || !path.parent().is_some_and(|above| self.folders.contains(above))
        };
        let is_replaced = |path: &Path| self.others.contains(path) || self.files.contains_key(path);
        let remains = |file: &Path| {
            !self.folders.contains(file)
                && file.ancestors().all(|path| is_listed(path) && !is_replaced(path))
        };
        // The witness is always among the changes. If it seems untouched, they are blind.
        if !self.folders.contains(Path::new("")) || pristine.witness().is_some_and(remains) {
            return None;
        }
        let untouched = pristine.files.0.iter().filter(|(path, _)| remains(path));
        Some(Manifest(
            untouched
                .chain(&self.files)
                .map(|(path, content)| (path.clone(), content.clone()))
                .collect(),
        ))
    }
}

fn read_names(list: &mut impl Read) -> Result<Option<HashSet<PathBuf>>, Fault> {
    let mut bytes = Vec::new();
    list.take(1 << 30).read_to_end(&mut bytes).map_err(cut)?;
    let names = bytes.strip_suffix(format!("{END_MARK}\0").as_bytes()).map(|names| {
        let names = names.split(|&byte| byte == 0).filter_map(|name| name.strip_prefix(b"./"));
        names.map(|name| PathBuf::from(OsStr::from_bytes(name))).collect()
    });
    Ok(names)
}
