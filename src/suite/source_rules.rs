//! Which files a suite gives its jobs. `source/` does the listing. It is a later layer, so a matrix
//! that has a glob reaches it through a [`ListSource`] function.

use std::path::PathBuf;

use super::glob::Glob;

/// Where the source is, and what the suite adds to it.
#[derive(Clone, Debug)]
pub struct SourceRules {
    pub root: PathBuf,
    pub with_git: bool,
    /// Ignored files to copy all the same.
    pub include: Vec<Glob>,
}

/// Lists the files and folders that jobs get, for the globs of a matrix.
pub type ListSource = fn(&SourceRules) -> std::io::Result<Vec<PathBuf>>;

/// For a suite that comes with no checkout.
pub const NO_SOURCE: ListSource = |_| Err(std::io::Error::other("this suite has none"));
