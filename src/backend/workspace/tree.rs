//! Describes what a folder must hold, as a [`Tree`]. A `replica` makes a folder hold that.

use std::collections::BTreeMap;
use std::fs::{self, Metadata, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::ops::Bound;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use super::Kind;
use crate::source::{FileTime, Form, Owner, Snapshot, Stamp};

/// By path from the top, which is the empty path. Each folder comes before what it holds.
pub type Tree = BTreeMap<PathBuf, Node>;

#[derive(Clone)]
pub enum Shape {
    Folder,
    File {
        /// Where its bytes are.
        from: PathBuf,
        size: u64,
        /// Changes whenever the bytes do.
        version: u64,
        /// The inode of a file that has several names.
        shared_inode: Option<u64>,
    },
    EmptyFile,
    Link(PathBuf),
    Pipe,
}

#[derive(Clone)]
pub struct Node {
    pub shape: Shape,
    pub mode: u32,
    pub modified: FileTime,
    /// `None` for the user who runs probegate.
    pub owner: Option<Owner>,
}

pub fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Node {
    /// With the mode that a fresh clone would give it.
    pub fn of_source(snapshot: &Snapshot, form: &Form, modified: FileTime) -> Self {
        let (shape, mode) = match form {
            Form::Folder(_) => (Shape::Folder, 0o755),
            Form::Link(target) => (Shape::Link(target.clone()), 0o777),
            Form::File { digest, size, is_executable } => {
                let from = snapshot.file(digest);
                let version = hash_of(digest);
                let shape = Shape::File { from, size: *size, version, shared_inode: None };
                (shape, if *is_executable { 0o755 } else { 0o644 })
            }
        };
        Self { shape, mode, modified, owner: None }
    }

    /// `None` for a socket or a device, which means nothing without what made it.
    pub fn of_path(path: &Path, metadata: &Metadata) -> Option<Self> {
        let shape = match metadata.file_type() {
            kind if kind.is_dir() => Shape::Folder,
            kind if kind.is_symlink() => Shape::Link(path.read_link().ok()?),
            kind if kind.is_fifo() => Shape::Pipe,
            kind if kind.is_file() => Shape::File {
                from: path.to_owned(),
                size: metadata.len(),
                version: hash_of(Stamp::of(metadata)),
                shared_inode: if metadata.nlink() > 1 { Some(metadata.ino()) } else { None },
            },
            _ => return None,
        };
        let modified = FileTime::modified(metadata);
        Some(Self {
            shape,
            mode: metadata.mode() & 0o7777,
            modified,
            owner: Some(Owner::of(metadata)),
        })
    }

    pub fn kind(&self) -> Kind {
        match self.shape {
            Shape::Folder => Kind::Folder,
            Shape::File { .. } | Shape::EmptyFile => Kind::File,
            Shape::Link(_) => Kind::Link,
            Shape::Pipe => Kind::Other,
        }
    }

    pub fn size(&self) -> u64 {
        if let Shape::File { size, .. } = self.shape { size } else { 0 }
    }

    pub fn target(&self) -> Option<&Path> {
        if let Shape::Link(target) = &self.shape { Some(target) } else { None }
    }

    /// The same for two nodes whose copies would be the same.
    pub(super) fn signature(&self) -> u64 {
        let version = if let Shape::File { version, .. } = self.shape { version } else { 0 };
        hash_of((self.kind(), version, self.target(), self.mode, self.modified, self.owner))
    }

    /// Gives what is at `path` this node's owner, mode and time.
    pub fn give_attributes_to(&self, path: &Path) -> io::Result<()> {
        self.owner.unwrap_or(Owner::ROOT).give(path);
        if self.kind() != Kind::Link {
            fs::set_permissions(path, Permissions::from_mode(self.mode))?;
        }
        self.modified.give_to(path)
    }
}

/// All that is in a folder now, and the folder itself. A running job may be changing it.
pub fn walk(folder: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> {
    let entries = walkdir::WalkDir::new(folder).follow_root_links(false).into_iter().flatten();
    entries.filter_map(move |entry| {
        Some((
            entry.path().strip_prefix(folder).ok()?.to_owned(),
            entry.path().symlink_metadata().ok()?,
        ))
    })
}

pub fn tree_of(folder: &Path) -> Tree {
    let node = |(path, metadata): (PathBuf, Metadata)| {
        let node = Node::of_path(&folder.join(&path), &metadata)?;
        Some((path, node))
    };
    walk(folder).filter_map(node).collect()
}

/// The entries at `top` and beneath it.
pub fn beneath<'a, T>(
    map: &'a BTreeMap<PathBuf, T>,
    top: &Path,
) -> impl Iterator<Item = (&'a PathBuf, &'a T)> {
    let from_there = map.range::<Path, _>((Bound::Included(top), Bound::Unbounded));
    from_there.take_while(move |(path, _)| path.starts_with(top))
}

pub fn remove_beneath<T>(map: &mut BTreeMap<PathBuf, T>, top: &Path) {
    let paths: Vec<_> = beneath(map, top).map(|(path, _)| path.clone()).collect();
    for path in paths {
        map.remove(&path);
    }
}
