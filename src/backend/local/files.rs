//! Implements [`Files`] for a sandbox that is a folder of this machine. It finds a step's changes
//! from the upper layer of an `overlay`, or from the time stamps of a `copy`.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::copy::Stamps;
use super::overlay::Overlay;
use super::{HOME, OUT, WORKSPACE};
use crate::backend::keep::copy_failed;
use crate::backend::workspace::{Changes, Files, Found, Kind, Start, Visit, Wanted};
use crate::outcome::Fault;

/// What shows which files a step touched.
#[derive(Clone)]
pub enum Tracking {
    /// An overlay's upper layer holds them.
    UpperLayer(PathBuf),
    /// Their stamps differ from these.
    Stamps(Arc<Stamps>),
}

impl Default for Tracking {
    fn default() -> Self {
        Self::Stamps(Arc::default())
    }
}

pub struct LocalFiles {
    /// The slot's own folder, which holds `root`.
    pub(super) folder: PathBuf,
    pub(super) root: PathBuf,
    pub(super) tracking: Tracking,
}

pub fn kind_of(metadata: &Metadata) -> Kind {
    match metadata.file_type() {
        kind if kind.is_file() => Kind::File,
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_symlink() => Kind::Link,
        _ => Kind::Other,
    }
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

impl LocalFiles {
    fn workspace(&self) -> PathBuf {
        self.root.join(WORKSPACE)
    }

    /// A step may take away its own right to read a file. That is given back only within our folder.
    fn allow_reading(&self, path: &Path, metadata: &Metadata) -> io::Result<()> {
        let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
        let is_unreadable = metadata.mode() & needed != needed;
        if is_unreadable
            && !rustix::process::geteuid().is_root()
            && path.canonicalize()?.starts_with(&self.folder)
        {
            fs::set_permissions(path, Permissions::from_mode(metadata.mode() | needed))?;
        }
        Ok(())
    }

    /// What a folder holds, by its path from `top`.
    pub fn entries(&self, top: &Path, folder: &Path) -> io::Result<Vec<(PathBuf, Metadata)>> {
        let whole = top.join(folder);
        self.allow_reading(&whole, &whole.metadata()?)?;
        let mut entries = Vec::new();
        for entry in whole.read_dir()? {
            let entry = entry?;
            entries.push((folder.join(entry.file_name()), entry.metadata()?));
        }
        Ok(entries)
    }

    /// Adds everything beneath a folder to `all`, by its path from `top`.
    fn walk(&self, top: &Path, folder: &Path, all: &mut Wanted) -> io::Result<()> {
        for (path, metadata) in self.entries(top, folder)? {
            if metadata.is_dir() {
                self.walk(top, &path, all)?;
            }
            all.insert(path, kind_of(&metadata));
        }
        Ok(())
    }

    /// Adds the changes in one folder of the workspace, and in those beneath it.
    fn find_changes(&self, folder: &Path, changes: &mut Changes) -> io::Result<()> {
        let in_root = |path: &Path| Path::new(WORKSPACE).join(path);
        if let Tracking::UpperLayer(upper) = &self.tracking
            && Overlay::was_renamed(&upper.join(in_root(folder)))
        {
            let mut listing = Wanted::new();
            self.walk(&self.workspace(), folder, &mut listing)?;
            changes.replace(folder, listing);
            return Ok(());
        }
        changes.listed.insert(folder.to_owned());
        for (path, metadata) in self.entries(&self.workspace(), folder)? {
            let is_touched = match &self.tracking {
                Tracking::UpperLayer(upper) => {
                    upper.join(in_root(&path)).symlink_metadata().is_ok()
                }
                Tracking::Stamps(stamps) => !stamps.is_unchanged(&in_root(&path), &metadata),
            };
            // A folder's stamp does not show a write to one of its files.
            let may_hold_changes = is_touched || matches!(self.tracking, Tracking::Stamps(_));
            if metadata.is_dir() && may_hold_changes {
                self.find_changes(&path, changes)?;
            }
            if is_touched {
                changes.touched.insert(path, kind_of(&metadata));
            } else {
                changes.names.insert(path);
            }
        }
        Ok(())
    }

    /// Visits the file at `whole` under the name `path`, if there is one.
    pub fn read_one(&self, path: &Path, whole: &Path, visit: Visit) -> Result<(), Fault> {
        let Ok(metadata) = whole.symlink_metadata() else { return Ok(()) };
        let mut content: Box<dyn Read> = Box::new(io::empty());
        if metadata.is_file() {
            self.allow_reading(whole, &metadata).map_err(copy_failed)?;
            content = Box::new(File::open(whole).map_err(copy_failed)?.take(metadata.len()));
        }
        visit(Found {
            path,
            kind: kind_of(&metadata),
            mode: metadata.mode(),
            size: if metadata.is_file() { metadata.len() } else { 0 },
            modified: metadata.modified().map_err(copy_failed)?,
            target: whole.read_link().ok(),
            content: &mut content,
        })
    }

    fn read_from(&self, top: &Path, wanted: &Wanted, visit: Visit) -> Result<(), Fault> {
        wanted.keys().try_for_each(|path| self.read_one(path, &top.join(path), visit))
    }

    /// Everything in one of the sandbox's folders, which the step may have removed.
    pub fn all_in(&self, top: &Path) -> Result<Wanted, Fault> {
        let mut all = Wanted::new();
        if is_folder(top) {
            self.walk(top, Path::new(""), &mut all).map_err(copy_failed)?;
        }
        Ok(all)
    }

    pub fn read_folder(&self, top: &Path, visit: Visit) -> Result<(), Fault> {
        self.read_from(top, &self.all_in(top)?, visit)
    }
}

impl Files for LocalFiles {
    fn changes(&self, _: &Start) -> Result<Changes, Fault> {
        let mut changes = Changes::default();
        if is_folder(&self.workspace()) {
            self.find_changes(Path::new(""), &mut changes).map_err(copy_failed)?;
        } else {
            changes.replace(Path::new(""), Wanted::new());
        }
        Ok(changes)
    }

    fn list(&self, folder: &Path) -> Result<Wanted, Fault> {
        let mut all = Wanted::new();
        if self.workspace().join(folder).is_dir() {
            self.walk(&self.workspace(), folder, &mut all).map_err(copy_failed)?;
        }
        Ok(all)
    }

    fn read(&self, wanted: &Wanted, visit: Visit) -> Result<(), Fault> {
        self.read_from(&self.workspace(), wanted, visit)
    }

    fn read_script_files(&self, visit: Visit) -> Result<(), Fault> {
        self.read_folder(&self.root.join(OUT), visit)
    }

    fn names_elsewhere(&self) -> Result<Vec<PathBuf>, Fault> {
        super::copy::paths_in(&self.root.join(HOME)).map_err(super::fault)
    }

    fn read_elsewhere(&self, visit: Visit) -> Result<(), Fault> {
        self.read_folder(&self.root.join(HOME), visit)
    }
}
