//! Lists and reads the files of a step, before it runs or afterwards. Every method blocks.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::layout::{OUT, WORKSPACE};
use super::{Kind, View};
use crate::backend::keep::copy_failed;
use crate::outcome::Fault;

/// One entry of a sandbox, while it is being read.
pub struct Found<'a> {
    pub path: &'a Path,
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    pub modified: SystemTime,
    /// Where a link leads.
    pub target: Option<PathBuf>,
    /// A file's bytes.
    pub content: &'a mut dyn Read,
}

pub type Visit<'a> = &'a mut dyn FnMut(Found) -> Result<(), Fault>;

/// Paths from the top of the workspace, each with the kind that it is expected to be.
pub type Wanted = BTreeMap<PathBuf, Kind>;

#[derive(Clone)]
pub struct Files {
    /// The step's own copy, with `workspace` and `probegate` in it.
    pub root: PathBuf,
    pub view: View,
}

/// The permissions that the owner of a file or a folder needs to read it.
fn needed_to_read(metadata: &Metadata) -> u32 {
    if metadata.is_dir() { 0o500 } else { 0o400 }
}

pub fn is_closed_to_its_owner(metadata: &Metadata) -> bool {
    let needed = needed_to_read(metadata);
    metadata.mode() & needed != needed
}

/// A step may take away its own right to read a file. That is given back only within `ours`.
pub fn allow_reading(path: &Path, metadata: &Metadata, ours: &Path) -> io::Result<()> {
    if is_closed_to_its_owner(metadata)
        && !rustix::process::geteuid().is_root()
        && path.canonicalize()?.starts_with(ours)
    {
        fs::set_permissions(
            path,
            Permissions::from_mode(metadata.mode() | needed_to_read(metadata)),
        )?;
    }
    Ok(())
}

/// Visits a step's own `folder` and everything beneath it, less what lies at the paths to `skip`.
pub fn visit_own(
    folder: &Path,
    skip: &[PathBuf],
    visit: &mut dyn FnMut(&Path, Metadata),
) -> io::Result<()> {
    let top = folder.symlink_metadata().ok().filter(Metadata::is_dir);
    let mut waiting = Vec::from_iter(top.map(|metadata| (PathBuf::new(), metadata)));
    while let Some((within, metadata)) = waiting.pop() {
        let whole = folder.join(&within);
        allow_reading(&whole, &metadata, folder)?;
        visit(&within, metadata);
        for entry in whole.read_dir()? {
            let entry = entry?;
            let path = within.join(entry.file_name());
            match entry.metadata()? {
                _ if skip.contains(&path) => {}
                metadata if metadata.is_dir() => waiting.push((path, metadata)),
                metadata => visit(&path, metadata),
            }
        }
    }
    Ok(())
}

/// Visits the file at `whole` under the name `path`, if there is one.
pub fn read_one(path: &Path, whole: &Path, ours: &Path, visit: Visit) -> Result<(), Fault> {
    let Ok(metadata) = whole.symlink_metadata() else { return Ok(()) };
    let mut content: Box<dyn Read> = Box::new(io::empty());
    if metadata.is_file() {
        allow_reading(whole, &metadata, ours).map_err(copy_failed)?;
        content = Box::new(File::open(whole).map_err(copy_failed)?.take(metadata.len()));
    }
    visit(Found {
        path,
        kind: Kind::of(&metadata),
        mode: metadata.mode(),
        size: if metadata.is_file() { metadata.len() } else { 0 },
        modified: metadata.modified().map_err(copy_failed)?,
        target: if metadata.is_symlink() { whole.read_link().ok() } else { None },
        content: &mut content,
    })
}

/// Visits everything in one of a step's own folders, which the step may have removed.
pub fn read_folder(folder: &Path, visit: Visit) -> Result<(), Fault> {
    let mut all = BTreeSet::new();
    visit_own(folder, &[], &mut |path, _| all.extend([path.to_owned()])).map_err(copy_failed)?;
    all.iter().skip(1).try_for_each(|path| read_one(path, &folder.join(path), folder, visit))
}

impl Files {
    pub(super) fn workspace(&self) -> PathBuf {
        self.root.join(WORKSPACE)
    }

    /// Everything beneath a folder of the workspace, which may be a mount or a cache.
    pub(super) fn list(&self, folder: &Path) -> Result<Wanted, Fault> {
        let mut all = Wanted::new();
        self.add_listing(folder, &mut all).map_err(copy_failed)?;
        Ok(all)
    }

    fn add_listing(&self, folder: &Path, all: &mut Wanted) -> io::Result<()> {
        let seen = self.view.workspace.join(folder);
        let here = self.view.find_folder(&seen)?;
        if !here.is_dir() {
            return Ok(());
        }
        for entry in here.read_dir()? {
            let name = entry?.file_name();
            let Ok(metadata) = self.view.find(&seen.join(&name))?.symlink_metadata() else {
                continue;
            };
            let path = folder.join(name);
            if metadata.is_dir() {
                self.add_listing(&path, all)?;
            }
            all.insert(path, Kind::of(&metadata));
        }
        Ok(())
    }

    /// Visits each of these paths that exists.
    pub(super) fn read(&self, wanted: &Wanted, visit: Visit) -> Result<(), Fault> {
        for path in wanted.keys() {
            if let Ok(here) = self.view.find(&self.view.workspace.join(path)) {
                read_one(path, &here, &self.root, visit)?;
            }
        }
        Ok(())
    }

    /// Visits what the step's script wrote, such as the trace, by its path within that folder.
    pub(super) fn read_script_files(&self, visit: Visit) -> Result<(), Fault> {
        read_folder(&self.root.join(OUT), visit)
    }
}
