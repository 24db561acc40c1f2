//! Describes what a sandbox holds when a step starts: the source, or what `prepare` made of it.
//! Each sandbox is filled from a [`Start`], and `collect` compares with it afterwards.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use tokio_util::sync::CancellationToken;

use super::layout::{HOME, OUT, OWN, WORKSPACE};
use super::shared_folder::SharedFolder;
use super::tree::{Node, Shape, Tree, beneath, remove_beneath};
use super::{Kind, Replica};
use crate::backend::local::{fault, remove_tree};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::{Content, FileTime, Owner, Snapshot, locate};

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

/// Where a mount or a cache lies within a sandbox.
#[derive(Clone)]
pub struct MountPoint {
    /// From the sandbox's root, with no link above it.
    pub path: PathBuf,
    pub is_file: bool,
}

#[derive(Default)]
pub struct Start {
    /// The whole sandbox, from its root.
    pub tree: Tree,
    /// Everything in the workspace, except what lies in a mount or a cache.
    pub entries: BTreeMap<PathBuf, Kind>,
    links: HashMap<PathBuf, PathBuf>,
    pub source: BTreeMap<PathBuf, SourceFile>,
    /// The paths of the workspace that a mount or a cache covers.
    pub mounted: Vec<PathBuf>,
    pub(super) shared: Vec<SharedFolder>,
    witness: OnceLock<Option<PathBuf>>,
}

/// A sandbox that holds the source, whose files have the times that `time_of` gives.
pub fn source_tree(
    snapshot: &Snapshot,
    owner: Option<Owner>,
    time_of: impl Fn(&Path) -> Option<FileTime>,
) -> Tree {
    let folder = |path: &str, mode| {
        (path.into(), Node { shape: Shape::Folder, mode, modified: FileTime::default(), owner })
    };
    // A job may change its user before it writes in probegate's folders.
    let mut nodes = Vec::from([OWN, HOME, OUT].map(|path| folder(path, 0o777)));
    nodes.extend(["", WORKSPACE].map(|path| folder(path, 0o755)));
    for (path, item) in &snapshot.items {
        let node =
            Node::of_source(snapshot, &item.form, time_of(path).unwrap_or(item.stamp.modified));
        let place = if path == "" { WORKSPACE.into() } else { Path::new(WORKSPACE).join(path) };
        nodes.push((place, Node { owner, ..node }));
    }
    nodes.into_iter().collect()
}

/// Writes the source in a new folder, and returns the path of its top.
pub fn copy_source(snapshot: &Snapshot, folder: &Path) -> io::Result<PathBuf> {
    let mut copy = Replica::default();
    copy.folder = folder.to_owned();
    copy.fill(&source_tree(snapshot, None, |_| None), false, &CancellationToken::new())?;
    Ok(folder.join(WORKSPACE))
}

impl MountPoint {
    /// Follows the links of `tree` on the way to `place`, as an engine would.
    pub fn at(place: &Path, is_file: bool, tree: &Tree) -> Self {
        let reached = locate(place, |link| tree.get(link)?.target());
        let path = reached.filter(|path| path.starts_with(WORKSPACE)).unwrap_or(place.to_owned());
        Self { path, is_file }
    }

    /// Hides what `tree` has there, and makes the point and the folders above it.
    fn add_to(&self, tree: &mut Tree) {
        let Some(top) = tree.get(Path::new(WORKSPACE)).cloned() else { return };
        let folder = Node { mode: 0o755, modified: FileTime::default(), ..top };
        for above in self.path.ancestors().skip(1) {
            if tree.get(above).is_none_or(|node| node.kind() != Kind::Folder) {
                tree.insert(above.to_owned(), folder.clone());
            }
        }
        remove_beneath(tree, &self.path);
        let shape = if self.is_file { Shape::EmptyFile } else { Shape::Folder };
        tree.insert(self.path.clone(), Node { shape, ..folder });
    }
}

impl Start {
    /// `source` says what each source file holds, whether or not `tree` still has it.
    pub fn new(
        mut tree: Tree,
        mut source: BTreeMap<PathBuf, SourceFile>,
        points: &[MountPoint],
        shared: Vec<SharedFolder>,
    ) -> Self {
        let mut start = Self { shared, ..Self::default() };
        for point in points {
            point.add_to(&mut tree);
            start.mounted.extend(point.path.strip_prefix(WORKSPACE).map(Path::to_owned));
        }
        let mut entries = Vec::new();
        for (path, node) in beneath(&tree, Path::new(WORKSPACE)).skip(1) {
            let path = path.strip_prefix(WORKSPACE).unwrap_or(path);
            if !start.is_mounted(path) {
                start.links.extend(node.target().map(|target| (path.into(), target.into())));
                entries.push((path.to_owned(), node.kind()));
            }
        }
        start.entries = entries.into_iter().collect();
        source.retain(|path, _| matches!(start.entries.get(path), Some(Kind::File | Kind::Link)));
        Self { tree, source, ..start }
    }

    pub(super) fn target_of(&self, link: &Path) -> Option<&Path> {
        self.links.get(link).map(PathBuf::as_path)
    }

    pub fn is_source(&self, path: &Path) -> bool {
        self.source.contains_key(path)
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
        let find = || Some(self.named_files().min_by_key(|&(_, size)| size)?.0.to_owned());
        self.witness.get_or_init(find).as_deref()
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

    /// Plants the step's canary, if it has one. It may land nowhere but in the step's own copy.
    pub fn plant_canary(&self, step: &Step, root: &Path) -> Result<(), Fault> {
        let Some((given, text)) = &step.inputs.planted else { return Ok(()) };
        let holds_a_mount = |path: &Path| self.mounted.iter().any(|mount| mount.starts_with(path));
        let path = match self.place_of(Path::new(&given.0)) {
            Place::Own(path) if !holds_a_mount(&path) => path,
            _ => {
                return Err(Fault::unproved(format!(
                    "the canary {given} lies behind a link that leads out of the job's copy of the source; plant it elsewhere"
                )));
            }
        };
        let workspace = root.join(WORKSPACE);
        let plant = || {
            let whole = workspace.join(&path);
            fs::create_dir_all(whole.parent().unwrap_or(&workspace))?;
            // What is there may be a link, which a write would follow.
            remove_tree(&whole)?;
            fs::write(&whole, text)?;
            let owner = Owner::of(&workspace.metadata()?);
            let is_new = |above: &&Path| *above != "" && !self.entries.contains_key(*above);
            for new in path.ancestors().skip(1).filter(is_new).chain([&*path]) {
                owner.give(&workspace.join(new));
            }
            Ok(())
        };
        plant().map_err(fault)
    }
}
