//! Recognises probegate's own temporary folders and run folders, which `list` and `git` leave out
//! of the source.

use std::path::Path;

use crate::machine::ProcessId;
use crate::store::holds_results;

/// How the names of our temporary folders begin. They are never part of the source.
pub const SCRATCH_PREFIX: &str = ".probegate-";

/// The run that gave a temporary folder this name, if any did.
pub fn scratch_owner(name: &std::ffi::OsStr) -> Option<ProcessId> {
    let (owner, _) = name.to_str()?.strip_prefix(SCRATCH_PREFIX)?.split_once('.')?;
    ProcessId::parse(owner)
}

pub(super) fn is_ours(path: &Path) -> bool {
    path.file_name().and_then(scratch_owner).is_some() || holds_results(path)
}
