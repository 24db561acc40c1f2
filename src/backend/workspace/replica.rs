//! A [`Replica`] is a folder that one step after another can use. Between steps, and between runs,
//! only what differs from the wanted `tree` is copied again.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::fs::{CWD, FileType, Mode};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::files::visit_own;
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

/// How a folder differs from what it was filled with. All that follows a step goes by this, so
/// only one walk depends on the size of the source.
#[derive(Default)]
pub struct Differences {
    /// What is new, or may have changed. Each folder comes before what it holds.
    pub touched: BTreeMap<PathBuf, Metadata>,
    pub gone: BTreeSet<PathBuf>,
}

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
    /// It does not look into the folders to `skip`.
    pub fn differences(&self, skip: &[PathBuf]) -> io::Result<Differences> {
        let mut touched = BTreeMap::new();
        let mut seen = FxHashSet::default();
        visit_own(&self.folder, skip, &mut |path, metadata| {
            let now = Stamp::of(&metadata);
            let then = self.copies.get_key_value(path.as_os_str());
            seen.extend(then.map(|(path, _)| path));
            // So that `sweep` opens it.
            let is_closed = metadata.is_dir() && metadata.mode() & 0o700 != 0o700;
            if then.is_none_or(|(_, it)| it.stamp != now) || now.is_coarse() || is_closed {
                touched.insert(path.to_owned(), metadata);
            }
        })?;
        let gone = self.copies.keys().filter(|path| !seen.contains(path)).map(PathBuf::from);
        Ok(Differences { touched, gone: gone.filter(|path| !skip.contains(path)).collect() })
    }

    /// How long a step must still wait, for any write of its own to change a file's stamp.
    pub fn time_to_settle(&self) -> Duration {
        self.filled.map_or(Duration::ZERO, |time| FileTime::TICK.saturating_sub(time.elapsed()))
    }

    /// Removes whatever a step added or changed. Returns the files that it had written or deleted.
    /// The differences may be `known` already.
    pub fn sweep(&mut self, known: Option<&Differences>) -> io::Result<Vec<PathBuf>> {
        self.is_swept = false;
        if !self.folder.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            remove_tree(&self.folder)?;
            fs::create_dir_all(&self.folder)?;
        }
        let differences = match known {
            Some(known) => known,
            None => &self.differences(&[])?,
        };
        let copies = Arc::make_mut(&mut self.copies);
        let mut written = Vec::new();
        for path in &differences.gone {
            let then = copies.remove(path.as_os_str());
            written.extend(then.filter(|it| !it.is_folder).map(|_| path.clone()));
        }
        let mut removed: Option<&Path> = None;
        for (path, now) in &differences.touched {
            let whole = self.folder.join(path);
            let was_folder = copies.get(path.as_os_str()).is_some_and(|it| it.is_folder);
            if now.is_dir() && (was_folder || path == "") {
                open_folder(&whole, now)?;
                continue;
            }
            if let Some(then) = copies.remove(path.as_os_str()).filter(|it| !it.is_folder)
                && (then.stamp.size, then.stamp.modified) != (now.len(), FileTime::modified(now))
            {
                written.push(path.clone());
            }
            if !removed.is_some_and(|folder| path.starts_with(folder)) {
                remove_tree(&whole)?;
                removed = Some(path);
            }
        }
        self.is_swept = true;
        Ok(written)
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
            self.sweep(None)?;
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

        let add = |path: &Path, added: io::Result<()>| match added {
            Err(error) if !(is_live && is_unreadable(&error)) => {
                Err(io::Error::other(format!("{}: {error}", path.display())))
            }
            _ => Ok(()),
        };
        let mut first_names = HashMap::new();
        let mut files = Vec::new();
        let mut further_names = Vec::new();
        for &(path, node) in &missing {
            match node.shape {
                Shape::Folder => add(path, fs::create_dir(folder.join(path)))?,
                Shape::File { shared_inode: Some(inode), .. }
                    if *first_names.entry(inode).or_insert(path) != path =>
                {
                    further_names.push((first_names[&inode], path));
                }
                _ => files.push((path, node)),
            }
        }
        files
            .par_iter()
            .try_for_each(|(path, node)| add(path, copy(node, &folder.join(path), cancel)))?;
        for (first, path) in further_names {
            add(path, fs::hard_link(folder.join(first), folder.join(path)))?;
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

fn copy(node: &Node, to: &Path, cancel: &CancellationToken) -> io::Result<()> {
    match &node.shape {
        Shape::Folder => fs::create_dir(to)?,
        Shape::File { from, .. } => copy_file(from, to, cancel)?,
        Shape::EmptyFile => drop(File::create_new(to)?),
        Shape::Link(target) => std::os::unix::fs::symlink(target, to)?,
        Shape::Pipe => rustix::fs::mknodat(CWD, to, FileType::Fifo, Mode::empty(), 0)?,
    }
    node.give_attributes_to(to)
}
