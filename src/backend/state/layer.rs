//! Finds what `prepare` added to its sandbox or changed in it, and lays that over a source.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::times::content_of;
use crate::backend::keep::copy_failed;
use crate::backend::workspace::files::{is_closed_to_its_owner, read_one};
use crate::backend::workspace::layout::{HOME, WORKSPACE};
use crate::backend::workspace::tree::{Node, Tree, remove_beneath};
use crate::backend::workspace::{Differences, Kind, SourceFile, Start, open_folder};
use crate::outcome::Fault;
use crate::source::{Content, FileTime, Form, Snapshot};
use crate::store::digest::Hashing;

/// Each step of a source with `.git` writes this file as it starts.
const INDEX: &str = "workspace/.git/index";

/// What a layer's own files do not show.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Layer {
    /// The paths of the source that are gone, from the sandbox's root.
    removed: BTreeSet<OsString>,
    /// The digest of each source file that the layer replaces.
    digests: BTreeMap<OsString, String>,
    /// The source files that only got another time: a hash of their content, and that time.
    touched: BTreeMap<OsString, (u64, FileTime)>,
    /// The modes that would keep this user from reading the layer, from the sandbox's root.
    closed: BTreeMap<OsString, u32>,
}

/// What is new or changed in a sandbox, from its root. Each folder comes before what it holds.
pub type Made = BTreeMap<PathBuf, Metadata>;

fn digest_of(root: &Path, path: &Path) -> Result<String, Fault> {
    let mut digest = String::new();
    read_one(path, &root.join(path), root, &mut |found| {
        digest = Hashing::new(found.content).finish().map_err(copy_failed)?;
        Ok(())
    })?;
    Ok(digest)
}

impl Layer {
    /// `root` started as `start`, and has mounts or caches at `points`.
    pub fn find(
        root: &Path,
        differences: &Differences,
        start: &Start,
        points: &[PathBuf],
        snapshot: &Snapshot,
    ) -> Result<(Self, Made), Fault> {
        let is_kept = |path: &Path| {
            (path.starts_with(WORKSPACE) || path.starts_with(HOME))
                && !points.iter().any(|point| path.starts_with(point))
        };
        let mut layer = Self::default();
        let mut made = Made::new();
        let mut removed = differences.gone.clone();
        for (path, metadata) in differences.touched.iter().filter(|(path, _)| is_kept(path)) {
            let then = start.tree.get(path);
            if then.is_some_and(|node| node.kind() != Kind::of(metadata)) {
                removed.insert(path.clone());
            }
            let then = then.filter(|_| !removed.contains(path));
            let within = path.strip_prefix(WORKSPACE).ok();
            let form = within.and_then(|path| snapshot.items.get(path)).map(|item| &item.form);
            let mut is_same =
                then.is_some_and(|node| has_attributes(&root.join(path), metadata, node));
            if let Some((within, form)) = within.zip(form)
                && metadata.is_file()
            {
                let digest = digest_of(root, path)?;
                is_same &= matches!(form, Form::File { digest: then, .. } if *then == digest);
                let time = FileTime::modified(metadata);
                if !is_same {
                    layer.digests.insert(within.into(), digest);
                } else if then.is_some_and(|node| node.modified != time) {
                    layer.touched.insert(within.into(), (content_of(form), time));
                }
            }
            if !is_same {
                made.insert(path.clone(), metadata.clone());
                if is_closed_to_its_owner(metadata) {
                    layer.closed.insert(path.into(), metadata.mode() & 0o7777);
                }
            }
        }
        for path in removed {
            if is_kept(&path) && !layer.removes(&path) {
                layer.removed.insert(path.into());
            }
        }
        if made.keys().filter(|path| path.starts_with("workspace/.git")).eq([Path::new(INDEX)]) {
            made.remove(Path::new(INDEX));
        }
        Ok((layer, made))
    }

    pub fn is_empty(&self) -> bool {
        self.removed.is_empty() && self.touched.is_empty()
    }

    pub fn removes(&self, path: &Path) -> bool {
        !self.removed.is_empty() && path.ancestors().any(|it| self.removed.contains(it.as_os_str()))
    }

    /// Lays the layer, whose files are `files`, over a sandbox that holds today's source.
    pub fn lay_over(
        &self,
        files: Tree,
        tree: &mut Tree,
        source: &mut BTreeMap<PathBuf, SourceFile>,
        snapshot: &Snapshot,
    ) {
        for (path, (content, time)) in &self.touched {
            let item = snapshot.items.get(Path::new(path));
            if item.is_some_and(|item| content_of(&item.form) == *content)
                && let Some(node) = tree.get_mut(&Path::new(WORKSPACE).join(path))
            {
                node.modified = *time;
            }
        }
        for path in &self.removed {
            remove_beneath(tree, Path::new(path));
        }
        for (path, mut node) in files {
            if let Ok(within) = path.strip_prefix(WORKSPACE)
                && let Some(file) = source.get_mut(within)
            {
                let digest = self.digests.get(within.as_os_str()).cloned().unwrap_or_default();
                let link = node.target().map(|target| Content::Link(target.into()));
                *file = SourceFile {
                    content: link.unwrap_or(Content::File(digest)),
                    size: node.size(),
                };
            }
            if let Some(beneath) = tree.get(&path).filter(|it| it.kind() == Kind::Folder) {
                node.modified = node.modified.max(beneath.modified);
            }
            node.mode = self.closed.get(path.as_os_str()).copied().unwrap_or(node.mode);
            tree.insert(path, node);
        }
    }
}

/// Whether what is at `path` still has the mode, the owner and the target that `node` gave it.
fn has_attributes(path: &Path, metadata: &Metadata, node: &Node) -> bool {
    let us = rustix::process::geteuid();
    let owner = node.owner.filter(|_| us.is_root()).map_or(us.as_raw(), |owner| owner.uid);
    metadata.mode() & 0o7777 == node.mode
        && metadata.uid() == owner
        && node.target().is_none_or(|target| path.read_link().is_ok_and(|now| now == target))
}

/// Moves what was made from a sandbox's `root`, which started as `start`, to the new folder `to`.
pub fn move_made(made: &Made, root: &Path, start: &Start, to: &Path) -> io::Result<()> {
    // The folders that had to be opened or made, with the attributes that they must have.
    let mut folders: BTreeMap<&Path, Option<Node>> = BTreeMap::new();
    let mut moved: Option<&Path> = None;
    for (path, metadata) in made {
        if moved.is_some_and(|moved| path.starts_with(moved)) {
            continue;
        }
        let stays =
            metadata.is_dir() && start.tree.get(path).is_some_and(|it| it.kind() == Kind::Folder);
        for folder in path.ancestors().skip(usize::from(!metadata.is_dir())) {
            if !folders.contains_key(folder) {
                let whole = root.join(folder);
                let metadata = whole.symlink_metadata()?;
                folders
                    .insert(folder, Node::of_path(&whole, made.get(folder).unwrap_or(&metadata)));
                open_folder(&whole, &metadata)?;
            }
        }
        let new = to.join(path);
        if stays {
            fs::create_dir_all(new)?;
        } else {
            fs::create_dir_all(new.parent().unwrap_or(to))?;
            fs::rename(root.join(path), new)?;
            moved = Some(path);
        }
    }
    for (path, node) in folders.iter().rev() {
        let readable = node.clone().map(|node| Node { mode: node.mode | 0o500, ..node });
        readable.iter().try_for_each(|node| node.give_attributes_to(&to.join(path)))?;
    }
    Ok(())
}
