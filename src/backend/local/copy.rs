//! Keeps a copy of a folder that one step after another can use, for a `pool` that cannot mount
//! overlays. Between steps, only what changed is copied again.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{CWD, FileType, Mode};
use tokio_util::sync::CancellationToken;

use super::remove_tree;
use crate::source::{copy_file, copy_time};

/// After this, the clock that Linux stamps files by has surely moved on.
const TICK: Duration = Duration::from_millis(11);

/// A file's inode, and when that last changed. No program can set either.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    inode: u64,
    is_folder: bool,
    seconds: i64,
    nanoseconds: i64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            is_folder: metadata.is_dir(),
            seconds: metadata.ctime(),
            nanoseconds: metadata.ctime_nsec(),
        }
    }
}

/// How each path of a copy looked when it was last known to be right.
#[derive(Clone, Default)]
pub struct Stamps(HashMap<PathBuf, Stamp>);

impl Stamps {
    pub fn is_unchanged(&self, path: &Path, now: &Metadata) -> bool {
        // A file system that keeps only whole seconds could hide a change.
        self.0.get(path) == Some(&Stamp::of(now)) && now.ctime_nsec() != 0
    }

    fn is_same_folder(&self, path: &Path, now: &Metadata) -> bool {
        self.0.get(path).is_some_and(|stamp| stamp.is_folder && stamp.inode == now.ino())
    }
}

/// What a copy must contain.
pub struct Original<'a> {
    /// From the top, each folder before what it holds. The first is the empty path.
    pub paths: &'a [PathBuf],
    /// Where each of them is.
    pub find: &'a dyn Fn(&Path) -> PathBuf,
}

/// Everything in a folder, as [`Original::paths`] lists it.
pub fn paths_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder) {
        match entry {
            Ok(entry) => paths.push(entry.path().strip_prefix(folder).unwrap_or(folder).to_owned()),
            // Another job may be changing a cache.
            Err(error) if error.io_error().is_some_and(is_gone) => {}
            Err(error) => return Err(io::Error::other(error)),
        }
    }
    Ok(paths)
}

fn is_gone(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::NotFound
}

/// Makes `to` hold just what `from` holds.
pub fn copy_folder(from: &Path, to: &Path, cancel: &CancellationToken) -> io::Result<()> {
    let original = Original { paths: &paths_in(from)?, find: &|path| from.join(path) };
    restore(to, &original, &mut Stamps::default(), cancel)
}

/// Makes `copy` equal to the original again, and brings `stamps` up to date.
pub fn restore(
    copy: &Path,
    original: &Original,
    stamps: &mut Stamps,
    cancel: &CancellationToken,
) -> io::Result<()> {
    fs::create_dir_all(copy)?;
    let mut work = Restoration {
        copy,
        stamps,
        intact: HashSet::from([PathBuf::new()]),
        opened: BTreeSet::new(),
        linked: HashMap::new(),
    };
    work.open(Path::new(""))?;
    work.remove_changes(Path::new(""))?;
    let missing: Vec<_> =
        original.paths.iter().filter(|path| !work.intact.contains(*path)).collect();
    for &path in &missing {
        let from = (original.find)(path);
        match work.add(path, &from, cancel) {
            Err(error) if is_gone(&error) && !from.exists() => {}
            Err(error) => return Err(io::Error::other(format!("{}: {error}", from.display()))),
            Ok(()) => {}
        }
    }
    let opened = work.opened;
    for folder in opened.iter().rev() {
        if let Ok(metadata) = (original.find)(folder).symlink_metadata() {
            copy_attributes(&metadata, &copy.join(folder))?;
        }
    }
    for path in missing.into_iter().chain(&opened) {
        if let Ok(metadata) = copy.join(path).symlink_metadata() {
            stamps.0.insert(path.clone(), Stamp::of(&metadata));
        }
    }
    std::thread::sleep(TICK);
    Ok(())
}

struct Restoration<'a> {
    copy: &'a Path,
    stamps: &'a Stamps,
    /// The paths that need not be copied again.
    intact: HashSet<PathBuf>,
    /// The folders whose mode and time must be set at the end.
    opened: BTreeSet<PathBuf>,
    /// The first copy of each file that has several names, by the original's inode.
    linked: HashMap<u64, PathBuf>,
}

impl Restoration<'_> {
    /// Lets us change what a folder holds.
    fn open(&mut self, folder: &Path) -> io::Result<()> {
        if self.opened.insert(folder.to_owned()) {
            fs::set_permissions(self.copy.join(folder), Permissions::from_mode(0o700))?;
        }
        Ok(())
    }

    fn remove_changes(&mut self, folder: &Path) -> io::Result<()> {
        for entry in self.copy.join(folder).read_dir()?.collect::<io::Result<Vec<_>>>()? {
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata()?;
            let is_unchanged = self.stamps.is_unchanged(&path, &metadata);
            if metadata.is_dir() && self.stamps.is_same_folder(&path, &metadata) {
                if !is_unchanged {
                    self.open(&path)?;
                }
                self.remove_changes(&path)?;
                self.intact.insert(path);
            } else if is_unchanged {
                self.intact.insert(path);
            } else {
                self.open(folder)?;
                remove_tree(&entry.path())?;
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, from: &Path, cancel: &CancellationToken) -> io::Result<()> {
        let metadata = from.symlink_metadata()?;
        let kind = metadata.file_type();
        let to = self.copy.join(path);
        self.open(path.parent().unwrap_or(path))?;
        if kind.is_dir() {
            fs::create_dir(&to)?;
            return self.open(path);
        } else if let Some(first) = self.linked.get(&metadata.ino()) {
            return fs::hard_link(first, to);
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(from.read_link()?, &to)?;
        } else if kind.is_fifo() {
            rustix::fs::mknodat(CWD, &to, FileType::Fifo, Mode::empty(), 0)?;
        } else if kind.is_file() {
            copy_file(from, &to, cancel)?;
        } else {
            // A socket or a device means nothing without what made it.
            return Ok(());
        }
        if metadata.nlink() > 1 {
            self.linked.insert(metadata.ino(), to.clone());
        }
        copy_attributes(&metadata, &to)
    }
}

pub fn copy_attributes(original: &Metadata, copy: &Path) -> io::Result<()> {
    // Only root can give a file away, and only root's `prepare` can have done so.
    if rustix::process::geteuid().is_root() {
        let _ = std::os::unix::fs::lchown(copy, Some(original.uid()), Some(original.gid()));
    }
    if !original.is_symlink() {
        fs::set_permissions(copy, original.permissions())?;
    }
    copy_time(original, copy)
}
