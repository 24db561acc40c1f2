//! Lists the folders whose files a `pool` starts its slots with. That is either one folder, or a
//! saved result of `prepare` over the source.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::copy::paths_in;

pub struct Layers {
    top: PathBuf,
    lower: Option<Lower>,
    /// All that they show together, each folder before what it holds.
    pub paths: Vec<PathBuf>,
}

struct Lower {
    folder: PathBuf,
    /// What the top folder does not have too.
    own_paths: HashSet<PathBuf>,
}

impl Layers {
    pub fn of(folder: PathBuf) -> io::Result<Self> {
        Ok(Self { paths: paths_in(&folder)?, top: folder, lower: None })
    }

    /// A path that both folders have must be a folder in both.
    pub fn over(top: PathBuf, lower: PathBuf) -> io::Result<Self> {
        let mut paths = paths_in(&top)?;
        let in_top: HashSet<_> = paths.iter().collect();
        let mut lower_paths = paths_in(&lower)?;
        lower_paths.retain(|path| !in_top.contains(path));
        let own_paths = lower_paths.iter().cloned().collect();
        paths.extend(lower_paths);
        Ok(Self { top, lower: Some(Lower { folder: lower, own_paths }), paths })
    }

    /// Where the file that is shown at `path` is.
    pub fn find(&self, path: &Path) -> PathBuf {
        match &self.lower {
            Some(lower) if lower.own_paths.contains(path) => lower.folder.join(path),
            _ => self.top.join(path),
        }
    }

    /// From the top down.
    pub fn all(&self) -> impl Iterator<Item = &Path> {
        [&*self.top].into_iter().chain(self.lower.as_ref().map(|lower| &*lower.folder))
    }
}
