//! Keeps other steps out of a mount or a cache while a step is expected to write a file there.
//!
//! Nothing shows which of two containers wrote a file. So a step that must write in a shared folder
//! locks it exclusively, and every other step that could write there takes a shared lock. The locks
//! are files, which other runs on this machine respect too.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::Duration;

use super::Start;
use super::written::expected_in_shared_folders;
use crate::backend::{Progress, Say};
use crate::machine::{Access, Locks};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::text;

const POLL: Duration = Duration::from_millis(50);

/// A step's locks on its shared folders. Dropping it releases them.
#[derive(Default)]
pub struct FolderLocks {
    _files: Vec<File>,
}

impl FolderLocks {
    /// Waits until the step can have all its locks at once, so that no two steps block each other.
    pub async fn take(
        locks: &Locks,
        start: &Start,
        step: &Step,
        say: Say<'_>,
    ) -> Result<Self, Fault> {
        let needed = needed(start, step);
        let mut has_waited = false;
        loop {
            if let Some(taken) = Self::try_take(locks, &needed)? {
                return Ok(taken);
            }
            if !has_waited {
                let news = "waiting, since a job that must write in a mount or a cache runs alone";
                say(Progress::Notice(news.into()));
                has_waited = true;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    fn try_take(locks: &Locks, needed: &BTreeMap<&str, Access>) -> Result<Option<Self>, Fault> {
        let mut files = Vec::new();
        for (identity, &access) in needed {
            let name = format!("folder-{:.32}.lock", text::sha256(identity));
            match locks.try_lock_file(&name, access) {
                Ok(Some(file)) => files.push(file),
                Ok(None) => return Ok(None),
                // If the lock cannot be made, no step here can hold it exclusively either.
                Err(_) if access == Access::Shared => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(Some(Self { _files: files }))
    }
}

fn needed<'a>(start: &'a Start, step: &Step) -> BTreeMap<&'a str, Access> {
    let mut needed = BTreeMap::new();
    for folder in start.shared.iter().filter(|folder| folder.is_written_by(step)) {
        needed.insert(folder.identity.as_str(), Access::Shared);
    }
    for path in expected_in_shared_folders(start, step) {
        // A path that lies in none of them gets there by a link, which may lead to any.
        let is_direct = start.shared.iter().any(|folder| folder.holds(&path));
        for folder in start.shared.iter().filter(|folder| !is_direct || folder.holds(&path)) {
            needed.insert(folder.identity.as_str(), Access::Exclusive);
        }
    }
    needed
}
