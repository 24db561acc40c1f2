//! Parses a container's mounts and the places of its caches, for the back ends. A mount is written
//! `SOURCE:/TARGET[:MODE]`, as for `docker run --volume`.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use super::WorkPath;

/// Where a container has its copy of the source.
pub const WORKSPACE: &str = "/workspace";

#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub source: String,
    pub target: String,
    mode: Option<String>,
}

impl Mount {
    /// The folder or file that it names on the host; `None` for a volume, which is a bare word.
    /// `folder` is the suite's.
    pub fn host_path(&self, folder: &Path) -> Option<PathBuf> {
        match Path::new(&self.source).strip_prefix("~") {
            Ok(rest) => Some(std::env::home_dir()?.join(rest)),
            Err(_) if self.is_volume() => None,
            Err(_) => Some(folder.join(&self.source)),
        }
    }

    pub fn is_volume(&self) -> bool {
        !self.source.contains('/') && !self.source.starts_with(['.', '~'])
    }

    pub fn with_source(&self, source: String) -> Self {
        Self { source, ..self.clone() }
    }

    pub fn is_read_only(&self) -> bool {
        self.mode.as_ref().is_some_and(|mode| mode.split(',').any(|word| word == "ro"))
    }

    /// Its target, with no `.`, `..` or doubled slash.
    pub fn place(&self) -> PathBuf {
        let mut place = PathBuf::new();
        for part in Path::new(&self.target).components() {
            match part {
                Component::ParentDir => {
                    place.pop();
                }
                part => place.push(part),
            }
        }
        place
    }
}

/// Where jobs find a cache.
#[derive(Clone, Debug, PartialEq)]
pub enum CachePlace {
    Workspace(WorkPath),
    /// In a host job's own home folder.
    Home(WorkPath),
    /// From a container's root.
    Elsewhere(WorkPath),
}

impl FromStr for CachePlace {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let path = Path::new(text);
        let folder = |rest: &Path| match rest.to_string_lossy().parse::<WorkPath>() {
            Ok(folder) if !text.contains(':') => Ok(folder),
            _ => Err(format!(
                "`{text}` cannot hold a cache; name a folder of its own, with no .. and no :"
            )),
        };
        if let Ok(rest) = path.strip_prefix("~") {
            folder(rest).map(Self::Home)
        } else if let Ok(rest) = path.strip_prefix(WORKSPACE) {
            folder(rest).map(Self::Workspace)
        } else if let Ok(rest) = path.strip_prefix("/") {
            folder(rest).map(Self::Elsewhere)
        } else {
            folder(path).map(Self::Workspace)
        }
    }
}

impl fmt::Display for CachePlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workspace(path) => write!(f, "{WORKSPACE}/{path}"),
            Self::Home(path) => write!(f, "~/{path}"),
            Self::Elsewhere(path) => write!(f, "/{path}"),
        }
    }
}

impl FromStr for Mount {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts: Vec<_> = text.split(':').collect();
        match parts[..] {
            [source, target] | [source, target, _]
                if !source.is_empty() && target.starts_with('/') =>
            {
                Ok(Self {
                    source: source.into(),
                    target: target.into(),
                    mode: parts.get(2).map(|&mode| mode.into()),
                })
            }
            _ => Err("write SOURCE:/TARGET or SOURCE:/TARGET:ro".into()),
        }
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.source, self.target)?;
        if let Some(mode) = &self.mode {
            write!(f, ":{mode}")?;
        }
        Ok(())
    }
}
