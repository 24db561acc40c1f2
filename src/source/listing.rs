//! Defines the list of files that make up the source. `list` fills it in, and `snapshot` and
//! `archive` copy what it names.

use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq)]
pub enum Entry {
    Folder,
    File,
    /// With the target that the job's copy gets.
    Link(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub root: PathBuf,
    /// By path from the root, so each folder comes before what it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    /// Where jobs may get other files than the user expects.
    pub warnings: Vec<crate::warning::Warning>,
    /// Why git could not say which ignored files it tracks. Jobs may then lack some of the source.
    pub git_failure: Option<String>,
    /// `.gitignore` left files out, with no repository to say whether they are tracked.
    pub ignored_blindly: bool,
}
