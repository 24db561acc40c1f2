//! Records a digest of each file in a workspace. `snapshot` makes the record, and the back ends use
//! it to see which files a step changed.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::store::digest;

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Content {
    /// Its SHA-256.
    File(String),
    Link(PathBuf),
}

impl fmt::Display for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(digest) => f.write_str(digest),
            Self::Link(target) => write!(f, "link to {}", target.display()),
        }
    }
}

/// By path from the top of the workspace. Folders are not listed.
#[derive(Clone, Debug, Default)]
pub struct Manifest(pub BTreeMap<PathBuf, Content>);

impl Manifest {
    pub fn digest(&self) -> String {
        let lines = self.0.iter().map(|(path, content)| format!("{}\0{content}\0", path.display()));
        digest::of(lines.collect::<String>())
    }
}
