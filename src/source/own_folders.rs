//! Recognises probegate's own temporary folders, run folders and stored state, which `list` and `git` leave out
//! of the source.

use std::path::{Path, PathBuf};

use crate::machine::ProcessId;
use crate::store::holds_results;

/// How the names of our temporary folders begin. They are never part of the source.
pub const SCRATCH_PREFIX: &str = ".probegate-";

/// The run that gave a temporary folder this name, if any did.
pub fn scratch_owner(name: &std::ffi::OsStr) -> Option<ProcessId> {
    let (owner, _) = name.to_str()?.strip_prefix(SCRATCH_PREFIX)?.split_once('.')?;
    ProcessId::parse(owner)
}

const CACHE_HOME: &str = "probegate";

/// Where this user's state is kept between runs. The user may keep other things there too.
pub fn cache_home() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    let usual = || std::env::home_dir().unwrap_or_else(std::env::temp_dir).join(".cache");
    chosen.filter(|path| path.is_absolute()).unwrap_or_else(usual).join(CACHE_HOME)
}

/// It lies in the checkout where a CI service can cache nothing else.
fn is_cache_home(path: &Path) -> bool {
    let is_same = |home| path.canonicalize().is_ok_and(|real| real == home);
    path.ends_with(CACHE_HOME) && cache_home().canonicalize().is_ok_and(is_same)
}

pub(super) fn is_ours(path: &Path) -> bool {
    path.file_name().and_then(scratch_owner).is_some() || is_cache_home(path) || holds_results(path)
}
