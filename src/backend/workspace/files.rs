//! Defines [`Files`], through which the rest of this module looks into a sandbox. Each back end
//! implements it.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::{Kind, Start};
use crate::outcome::Fault;

/// One entry of a sandbox, while it is being read.
pub struct Found<'a> {
    pub path: &'a Path,
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    /// As exact as the back end can give it, which may be whole seconds.
    pub modified: SystemTime,
    /// Where a link leads.
    pub target: Option<PathBuf>,
    /// A file's bytes. Leaving them unread costs little, however many there are.
    pub content: &'a mut dyn Read,
}

pub type Visit<'a> = &'a mut dyn FnMut(Found) -> Result<(), Fault>;

/// Paths from the top of the workspace, each with the kind that it is expected to be.
pub type Wanted = BTreeMap<PathBuf, Kind>;

/// What a step may have changed. Anything that it does not mention is as the step found it.
#[derive(Clone, Default)]
pub struct Changes {
    /// What is new, or may differ from the start.
    pub touched: Wanted,
    /// The folders that may have lost something. Each now holds only what `touched` or `names` lists.
    pub listed: HashSet<PathBuf>,
    pub names: HashSet<PathBuf>,
}

impl Changes {
    /// Takes everything beneath `folder` to have changed. `listing` is all that is there now.
    pub fn replace(&mut self, folder: &Path, listing: Wanted) {
        self.names.retain(|path| path == folder || !path.starts_with(folder));
        self.listed.insert(folder.to_owned());
        for (path, kind) in listing {
            if kind == Kind::Folder {
                self.listed.insert(path.clone());
            }
            self.touched.insert(path, kind);
        }
    }
}

/// A sandbox's files. Every method blocks.
pub trait Files: Send {
    /// What the step may have changed in its workspace. It may list too much, but never too little.
    fn changes(&self, start: &Start) -> Result<Changes, Fault>;

    /// Everything beneath a folder of the workspace, which may be a mount or a cache. It is empty if
    /// there is no such folder.
    fn list(&self, folder: &Path) -> Result<Wanted, Fault>;

    /// Visits each of these paths that exists, once.
    fn read(&self, wanted: &Wanted, visit: Visit) -> Result<(), Fault>;

    /// Visits what the step's script wrote, such as the trace, by its path within that folder.
    fn read_script_files(&self, visit: Visit) -> Result<(), Fault>;

    /// Visits what the step wrote outside its workspace, as far as later steps would get it.
    fn read_elsewhere(&self, visit: Visit) -> Result<(), Fault>;

    /// The paths of those files, with no leading slash. It reads none of them.
    fn names_elsewhere(&self) -> Result<Vec<PathBuf>, Fault>;

    /// Visits one of those paths.
    fn read_one_elsewhere(&self, path: &Path, visit: Visit) -> Result<(), Fault> {
        self.read_elsewhere(&mut |found| if found.path == path { visit(found) } else { Ok(()) })
    }
}
