//! A host target's caches: folders of the user's, which each job reaches by a link.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{HOME, WORKSPACE};
use crate::suite::CachePlace;

/// Where all of this user's caches are.
pub fn cache_folder() -> PathBuf {
    let chosen =
        std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen
        .unwrap_or_else(|| std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache"))
        .join("probegate")
}

/// Puts a link to the cache called `name` at its place in the sandbox at `root`.
pub fn link(root: &Path, name: &str, place: &CachePlace) -> io::Result<()> {
    let link = match place {
        CachePlace::Workspace(path) => root.join(WORKSPACE).join(&path.0),
        CachePlace::Home(path) => root.join(HOME).join(&path.0),
        CachePlace::Elsewhere(_) => {
            return Err(io::Error::other(format!("{place} is outside the job")));
        }
    };
    let above = link.parent().unwrap_or(root);
    if above.ancestors().take_while(|folder| *folder != root).any(Path::is_symlink) {
        return Err(io::Error::other(format!(
            "the cache at {place} lies behind a link; give its real place"
        )));
    }
    let cache = cache_folder().join(name);
    fs::create_dir_all(&cache).and_then(|()| fs::create_dir_all(above))?;
    // It covers what is there, as a mount would.
    let _ = fs::remove_file(&link).or_else(|_| fs::remove_dir_all(&link));
    std::os::unix::fs::symlink(cache, link)
}
