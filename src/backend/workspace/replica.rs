//! A [`Replica`] is a folder that one step after another can use. Between steps, and between runs,
//! only what differs from the wanted `tree` is copied again.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{CWD, FileType, Mode};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::tree::{Node, Shape, Tree};
use crate::backend::local::remove_tree;
use crate::source::{FileTime, Stamp, copy_file};

/// How a path looked when it was known to be a right copy of the node that has this signature.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Copied {
    signature: u64,
    stamp: Stamp,
    is_folder: bool,
}

type Copies = FxHashMap<OsString, Copied>;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Replica {
    #[serde(skip)]
    pub folder: PathBuf,
    copies: Arc<Copies>,
    /// The folder holds nothing but `copies`.
    #[serde(skip)]
    is_swept: bool,
    #[serde(skip)]
    filled: Option<Instant>,
}

/// Lets this user list a folder and change what it holds.
pub fn open_folder(folder: &Path, metadata: &Metadata) -> io::Result<()> {
    if metadata.mode() & 0o700 == 0o700 || rustix::process::geteuid().is_root() {
        return Ok(());
    }
    fs::set_permissions(folder, Permissions::from_mode(metadata.mode() | 0o700))
}

impl Replica {
    pub fn is_unchanged(&self, path: &Path, now: &Metadata) -> bool {
        let now = Stamp::of(now);
        self.copies.get(path.as_os_str()).is_some_and(|it| it.stamp == now) && !now.is_coarse()
    }

    /// How long a step must still wait, for any write of its own to change a file's stamp.
    pub fn time_to_settle(&self) -> Duration {
        self.filled.map_or(Duration::ZERO, |time| FileTime::TICK.saturating_sub(time.elapsed()))
    }

    /// Removes whatever a step added or changed. Returns the files that it had written or deleted.
    pub fn sweep(&mut self) -> io::Result<Vec<PathBuf>> {
        self.is_swept = false;
        if !self.folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            remove_tree(&self.folder)?;
            fs::create_dir_all(&self.folder)?;
        }
        let mut unseen = Arc::unwrap_or_clone(std::mem::take(&mut self.copies));
        let mut intact = Copies::default();
        self.sweep_folder(Path::new(""), &self.folder.metadata()?, &mut unseen, &mut intact)?;
        self.copies = intact.into();
        self.is_swept = true;
        Ok(unseen
            .into_iter()
            .filter(|(_, it)| !it.is_folder)
            .map(|(path, _)| path.into())
            .collect())
    }

    fn sweep_folder(
        &self,
        folder: &Path,
        metadata: &Metadata,
        unseen: &mut Copies,
        intact: &mut Copies,
    ) -> io::Result<()> {
        intact.extend(unseen.remove_entry(folder.as_os_str()));
        let whole = self.folder.join(folder);
        open_folder(&whole, metadata)?;
        for entry in whole.read_dir()?.collect::<io::Result<Vec<_>>>()? {
            let path = folder.join(entry.file_name());
            let metadata = entry.metadata()?;
            let now = Stamp::of(&metadata);
            match unseen.get(path.as_os_str()).copied() {
                Some(then) if then.is_folder && metadata.is_dir() => {
                    self.sweep_folder(&path, &metadata, unseen, intact)?;
                }
                Some(then) if then.stamp == now && !now.is_coarse() => {
                    intact.extend(unseen.remove_entry(path.as_os_str()));
                }
                then => {
                    let as_written = |stamp: Stamp| (stamp.size, stamp.modified);
                    if then.is_some_and(|then| as_written(then.stamp) == as_written(now)) {
                        unseen.remove(path.as_os_str());
                    }
                    remove_tree(&entry.path())?;
                }
            }
        }
        Ok(())
    }

    /// Makes the folder hold just what `tree` describes. With `is_live`, the tree is of a folder
    /// that a job may be using, so a file that can no longer be read is left out.
    pub fn fill(
        &mut self,
        tree: &Tree,
        is_live: bool,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        if !self.is_swept {
            self.sweep()?;
        }
        self.is_swept = false;
        let folder = &self.folder;
        let copies = Arc::make_mut(&mut self.copies);
        let is_kept = |(path, node): &(&PathBuf, &Node)| match copies.get(path.as_os_str()) {
            Some(copy) if copy.is_folder => matches!(node.shape, Shape::Folder),
            Some(copy) => copy.signature == node.signature(),
            None => *path == Path::new(""),
        };
        let (kept, missing): (Vec<_>, Vec<_>) = tree.iter().partition(is_kept);
        let kept: FxHashSet<_> = kept.iter().map(|(path, _)| path.as_os_str()).collect();
        let mut unwanted: Vec<_> = copies.extract_if(|path, _| !kept.contains(&**path)).collect();
        // What lies in a folder goes before the folder does.
        unwanted.sort_by(|(a, _), (b, _)| b.cmp(a));
        for (path, _) in unwanted.iter().filter(|(path, _)| !path.is_empty()) {
            remove_tree(&folder.join(path))?;
        }

        let mut first_names = HashMap::new();
        for &(path, node) in &missing {
            match add(node, &folder.join(path), &mut first_names, cancel) {
                Err(error) if is_live && is_unreadable(&error) => {}
                Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
                Ok(()) => {}
            }
        }
        // Only now, since a further name changes a file's stamp, and a new file its folder's.
        let mut has_written = !missing.is_empty();
        let files = missing.into_iter().filter(|(_, node)| !matches!(node.shape, Shape::Folder));
        let folders = tree.iter().rev().filter(|(_, node)| matches!(node.shape, Shape::Folder));
        for (path, node) in files.chain(folders) {
            let whole = folder.join(path);
            let Ok(mut metadata) = whole.symlink_metadata() else { continue };
            let signature = node.signature();
            let is_right =
                |it: &Copied| it.signature == signature && it.stamp == Stamp::of(&metadata);
            if metadata.is_dir() && !copies.get(path.as_os_str()).is_some_and(is_right) {
                node.give_attributes_to(&whole)?;
                metadata = whole.symlink_metadata()?;
                has_written = true;
            }
            let copy =
                Copied { signature, stamp: Stamp::of(&metadata), is_folder: metadata.is_dir() };
            copies.insert(path.into(), copy);
        }
        if has_written {
            self.filled = Some(Instant::now());
        }
        Ok(())
    }
}

fn is_unreadable(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied)
}

/// `first_names` has the first copy of each file that has several names.
fn add(
    node: &Node,
    to: &Path,
    first_names: &mut HashMap<u64, PathBuf>,
    cancel: &CancellationToken,
) -> io::Result<()> {
    match &node.shape {
        Shape::Folder => return fs::create_dir(to),
        Shape::File { from, shared_inode, .. } => {
            if let Some(first) = shared_inode.and_then(|inode| first_names.get(&inode)) {
                return fs::hard_link(first, to);
            }
            copy_file(from, to, cancel)?;
            first_names.extend(shared_inode.map(|inode| (inode, to.to_owned())));
        }
        Shape::EmptyFile => drop(File::create_new(to)?),
        Shape::Link(target) => std::os::unix::fs::symlink(target, to)?,
        Shape::Pipe => rustix::fs::mknodat(CWD, to, FileType::Fifo, Mode::empty(), 0)?,
    }
    node.give_attributes_to(to)
}
