//! Glob patterns for paths in the source. Suites use them in `include`, `artifacts` and other keys.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use globset::{GlobBuilder, GlobMatcher};

use super::WorkPath;

const SPECIAL: [char; 5] = ['*', '?', '[', '{', '\\'];

/// `*` stays within one folder, and `**` crosses any number.
#[derive(Clone, Debug)]
pub struct Glob(GlobMatcher);

impl Glob {
    pub fn is_pattern(text: &str) -> bool {
        text.contains(SPECIAL)
    }

    /// The glob that matches this path alone.
    pub fn literal(path: &WorkPath) -> Option<Self> {
        escape(&path.0).parse().ok()
    }

    /// The same pattern, starting from `folder`.
    pub fn within(&self, folder: &WorkPath) -> Option<Self> {
        format!("{}/{self}", escape(&folder.0)).parse().ok()
    }

    pub fn matches(&self, path: &Path) -> bool {
        self.0.is_match(path)
    }

    /// Whether it matches the path, or a folder that holds it.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| above != "" && self.matches(above))
    }

    /// The folder in which, or beneath which, all its matches lie.
    pub fn first_folder(&self) -> PathBuf {
        let mut start = self.fixed_start();
        if !Self::is_pattern(self.0.glob().glob()) {
            start.pop();
        }
        start
    }

    /// The path below which all its matches lie.
    pub fn fixed_start(&self) -> PathBuf {
        self.0.glob().glob().split('/').take_while(|part| !Self::is_pattern(part)).collect()
    }
}

fn escape(path: &str) -> String {
    globset::escape(&path.replace('\\', r"\\"))
}

impl FromStr for Glob {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let glob = GlobBuilder::new(&text.parse::<WorkPath>()?.0).literal_separator(true).build();
        let glob =
            glob.map_err(|error| format!("`{text}` is not a glob ({}); fix it", error.kind()))?;
        Ok(Self(glob.compile_matcher()))
    }
}

impl PartialEq for Glob {
    fn eq(&self, other: &Self) -> bool {
        self.0.glob() == other.0.glob()
    }
}

impl fmt::Display for Glob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.glob().fmt(f)
    }
}
