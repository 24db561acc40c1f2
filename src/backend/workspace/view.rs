//! Lists the folders of this machine that a step sees, and finds where one of the step's paths is
//! on this machine.

use std::io;
use std::path::{Component, Path, PathBuf};

use super::layout::{OWN, WORKSPACE};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadWrite,
    ReadOnly,
    /// The step may write, but to an overlay that is thrown away.
    Overlay,
}

#[derive(Clone)]
pub struct Bind {
    pub source: PathBuf,
    /// Where the step has it.
    pub place: PathBuf,
    pub access: Access,
}

impl Bind {
    pub fn new(source: impl Into<PathBuf>, place: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), place: place.into(), access: Access::ReadWrite }
    }

    /// A container's workspace and probegate's own files, from the folder that holds both.
    pub fn of_sandbox(root: &Path) -> Vec<Self> {
        [WORKSPACE, OWN].map(|name| Self::new(root.join(name), Path::new("/").join(name))).into()
    }
}

/// A step's files as they lie on this machine. It does not show an image's own.
#[derive(Clone)]
pub struct View {
    /// Where the step has its workspace.
    pub workspace: PathBuf,
    /// Each comes before those that lie in it.
    pub binds: Vec<Bind>,
    /// Holds what the step has outside them.
    pub rest: PathBuf,
}

impl View {
    pub fn of_container(root: &Path, rest: PathBuf) -> Self {
        Self { workspace: Path::new("/").join(WORKSPACE), binds: Bind::of_sandbox(root), rest }
    }

    /// Follows the links above the bind's place, as an engine would.
    pub fn add(&mut self, mut bind: Bind) -> io::Result<()> {
        bind.place = self.follow(&bind.place)?;
        self.binds.push(bind);
        Ok(())
    }

    /// Where a path is. Links above it are followed as the step would follow them, so none
    /// leads to a file of this machine that the step could not see.
    pub fn find(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = self.follow(path.parent().unwrap_or(path))?;
        Ok(self.on_this_machine(&folder.join(path.file_name().unwrap_or_default())))
    }

    /// As [`Self::find`], and a link at the path itself is followed too.
    pub fn find_folder(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.on_this_machine(&self.follow(path)?))
    }

    /// `path` must have no link above it.
    pub fn on_this_machine(&self, path: &Path) -> PathBuf {
        for bind in self.binds.iter().rev() {
            match path.strip_prefix(&bind.place) {
                Ok(rest) if rest == "" => return bind.source.clone(),
                Ok(rest) => return bind.source.join(rest),
                Err(_) => {}
            }
        }
        self.rest.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The step's path with no link in it.
    pub fn follow(&self, path: &Path) -> io::Result<PathBuf> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            match self.follow_first_link(&path) {
                Followed::ToTheEnd(end) => return Ok(end),
                Followed::OneLink(next) => path = next,
            }
        }
        Err(rustix::io::Errno::LOOP.into())
    }

    fn follow_first_link(&self, path: &Path) -> Followed {
        let mut reached = PathBuf::new();
        let mut parts = path.components();
        while let Some(part) = parts.next() {
            if part == Component::ParentDir {
                reached.pop();
                continue;
            }
            reached.push(part);
            let is_bind = self.binds.iter().any(|bind| bind.place == reached);
            if !is_bind && let Ok(target) = self.on_this_machine(&reached).read_link() {
                reached.pop();
                return Followed::OneLink(reached.join(target).join(parts.as_path()));
            }
        }
        Followed::ToTheEnd(reached)
    }
}

enum Followed {
    ToTheEnd(PathBuf),
    OneLink(PathBuf),
}
