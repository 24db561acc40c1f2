//! Runs `git` to learn which files a checkout tracks, which commit it is at, and whether it has
//! changes. `list` and `execute` use it.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::own_folders::is_ours;
use crate::store::Checkout;
use crate::text;

/// The top of the repository that holds `folder`.
pub fn repository(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// Runs a git command that only reads. The error is git's own reason.
fn read(folder: &Path, options: &[&OsStr], command: &[&str]) -> Result<Vec<u8>, String> {
    let mut git = Command::new("git");
    // A git hook sets these for its own repository.
    git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false"]).args(options).args(command);
    let output = git.current_dir(folder).stdin(Stdio::null()).output();
    match output.map_err(|error| format!("git cannot be run: {error}"))? {
        output if output.status.success() => Ok(output.stdout),
        output => Err(text::first_line(&String::from_utf8_lossy(&output.stderr)).to_owned()),
    }
}

/// As [`read`], in a checkout that may belong to another user, as it often does in a CI container.
/// git refuses such a one since its settings can name programs, so this is only for commands that
/// run none.
fn read_whoever_owns(folder: &Path, command: &[&str]) -> Result<Vec<u8>, String> {
    let top = repository(folder).unwrap_or(folder);
    let git_folder = top.join(".git");
    let options =
        ["--git-dir".as_ref(), git_folder.as_os_str(), "--work-tree".as_ref(), top.as_os_str()];
    read(folder, &options, command)
}

/// `None` if `folder` is in no repository, or that has no commit.
pub fn checkout(folder: &Path) -> Option<Checkout> {
    let folder = folder.canonicalize().ok()?;
    repository(&folder)?;
    std::thread::scope(|scope| {
        let dirty = scope.spawn(|| is_dirty(&folder).ok());
        let commit = read_whoever_owns(&folder, &["rev-parse", "--verify", "HEAD"]).ok()?;
        let commit = String::from_utf8_lossy(&commit).trim().into();
        Some(Checkout { commit, dirty: dirty.join().ok()? })
    })
}

/// `status` may run the repository's filters, so here git may refuse another user's checkout.
fn is_dirty(folder: &Path) -> Result<bool, String> {
    let changed = read(folder, &[], &["status", "--porcelain", "--untracked-files=no", "--", "."])?;
    if !changed.is_empty() {
        return Ok(true);
    }
    let new = read(folder, &[], &["ls-files", "-z", "--others", "--exclude-standard"])?;
    let mut new = new.split(|&byte| byte == 0).filter(|name| !name.is_empty());
    let is_source = |name| {
        !Path::new(OsStr::from_bytes(name)).ancestors().any(|above| is_ours(&folder.join(above)))
    };
    Ok(new.any(is_source))
}

pub struct Tracked {
    pub path: PathBuf,
    pub is_submodule: bool,
}

/// The files under `folder` that git tracks, whatever `.gitignore` says of them.
pub fn tracked(folder: &Path) -> Result<Vec<Tracked>, String> {
    let listing = read_whoever_owns(folder, &["ls-files", "-z", "--stage"])?;
    let entries = listing.split(|&byte| byte == 0).filter_map(|entry| {
        let name = &entry[memchr::memchr(b'\t', entry)? + 1..];
        let path = folder.join(OsStr::from_bytes(name));
        Some(Tracked { path, is_submodule: entry.starts_with(b"160000") })
    });
    Ok(entries.collect())
}
