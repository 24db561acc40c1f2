//! Lists the folders of this machine that a container sees, for `launch`. It also finds where one
//! of the container's paths is on this machine, for `files`.

use std::fs::{self, File};
use std::io;
use std::path::{Component, Path, PathBuf};

use crate::backend::Site;
use crate::suite::{Container, WORKSPACE};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

#[derive(Clone)]
pub struct Bind {
    pub source: PathBuf,
    /// Where the container has it.
    pub place: PathBuf,
    pub is_read_only: bool,
}

impl Bind {
    pub fn new(source: impl Into<PathBuf>, place: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), place: place.into(), is_read_only: false }
    }

    /// The workspace and probegate's own files, from the folder that holds both.
    pub fn of_sandbox(root: &Path) -> Vec<Self> {
        vec![
            Self::new(root.join("workspace"), WORKSPACE),
            Self::new(root.join("probegate"), "/probegate"),
        ]
    }

    /// The suite's `container.mounts`, each before those that lie in it.
    pub fn declared(site: &Site, settings: &Container) -> Vec<Self> {
        let mut binds = Vec::new();
        for mount in &settings.mounts {
            let source = site.in_full(mount).source.into();
            binds.push(Self { source, place: mount.place(), is_read_only: mount.is_read_only() });
        }
        binds.sort_by(|a, b| a.place.cmp(&b.place));
        binds
    }

    /// The value of `--mount`, which is a line of CSV.
    pub fn option(&self) -> String {
        let field = |key: &str, path: &Path| {
            let field = format!("{key}={}", path.display());
            if field.contains([',', '"']) {
                format!("\"{}\"", field.replace('"', "\"\""))
            } else {
                field
            }
        };
        let access = if self.is_read_only { ",ro" } else { "" };
        format!("type=bind,{},{}{access}", field("src", &self.source), field("dst", &self.place))
    }
}

/// A container's files as they lie on this machine. It does not show the image's own.
#[derive(Clone)]
pub struct View {
    /// The step's own layer, which holds what it wrote outside any bind.
    pub upper: PathBuf,
    pub binds: Vec<Bind>,
}

impl View {
    /// Adds a bind, with something to mount it on, since Apptainer makes nothing within another bind.
    pub fn add(&mut self, mut bind: Bind) -> io::Result<()> {
        // Docker makes a missing source too.
        if !bind.source.exists() {
            fs::create_dir_all(&bind.source)?;
        }
        bind.place = self.follow(&bind.place)?;
        let point = self.on_this_machine(&bind.place);
        if !point.starts_with(&self.upper) && !point.exists() {
            fs::create_dir_all(point.parent().unwrap_or(&point))?;
            if bind.source.is_dir() {
                fs::create_dir(&point)?;
            } else {
                File::create_new(&point)?;
            }
        }
        self.binds.push(bind);
        Ok(())
    }

    /// Where a path is. Links above it are followed as the container would follow them, so none
    /// leads to a file of this machine that the container could not see.
    pub fn find(&self, path: &Path) -> io::Result<PathBuf> {
        let folder = self.follow(path.parent().unwrap_or(path))?;
        Ok(self.on_this_machine(&folder.join(path.file_name().unwrap_or_default())))
    }

    /// As [`Self::find`], and a link at the path itself is followed too.
    pub fn find_folder(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(self.on_this_machine(&self.follow(path)?))
    }

    /// `path` must have no link above it.
    fn on_this_machine(&self, path: &Path) -> PathBuf {
        for bind in self.binds.iter().rev() {
            match path.strip_prefix(&bind.place) {
                Ok(rest) if rest == "" => return bind.source.clone(),
                Ok(rest) => return bind.source.join(rest),
                Err(_) => {}
            }
        }
        self.upper.join(path.strip_prefix("/").unwrap_or(path))
    }

    /// The container's path with no link in it.
    fn follow(&self, path: &Path) -> io::Result<PathBuf> {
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
