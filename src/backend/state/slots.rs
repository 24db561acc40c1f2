//! Keeps the folders, called slots, in which a target's steps run. One step at a time has a slot,
//! and the slot stays between runs, so that the next step needs only what has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::backend::local::{remove_tree, stop_orphans, unmount_all};
use crate::backend::workspace::{Differences, Replica};
use crate::machine::Holder;

pub const FOLDER: &str = "slots";
/// In a slot's folder.
const ROOT: &str = "root";
const CACHES: &str = "caches";
const CONTENTS: &str = "contents";
const OWN: &str = "step";
const HOLDER: &str = "holder";

#[derive(Default, Serialize, Deserialize)]
pub struct Slot {
    #[serde(skip)]
    pub folder: PathBuf,
    /// What the step sees: `workspace` and `probegate`.
    pub root: Replica,
    /// Private copies of caches, by their names.
    pub caches: BTreeMap<String, Replica>,
}

/// The root of a state's first slot, where `prepare` runs.
pub fn first_root(state: &Path) -> PathBuf {
    state.join(FOLDER).join("0").join(ROOT)
}

pub fn all_of(state: &Path) -> impl Iterator<Item = PathBuf> {
    state.join(FOLDER).read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

/// What runs in a slot, or did when its run died.
pub fn holder_of(slot: &Path) -> Option<Holder> {
    Holder::parse(&fs::read_to_string(slot.join(HOLDER)).ok()?)
}

/// Kills the processes of this machine that a dead run left in a state's slots.
pub fn stop_steps(state: &Path) {
    for slot in all_of(state).filter(|slot| slot.join(OWN).exists()) {
        match holder_of(&slot) {
            Some(Holder::Process(leader)) => stop_orphans(&slot.join(OWN), Some(&leader)),
            _ => stop_orphans(&slot.join(OWN), None),
        }
    }
}

impl Slot {
    /// What an earlier run knew of the folder is only a hint, which each replica checks.
    pub fn open(folder: PathBuf) -> Self {
        let contents = fs::read(folder.join(CONTENTS)).unwrap_or_default();
        let mut slot: Self = rmp_serde::from_slice(&contents).unwrap_or_default();
        slot.root.folder = folder.join(ROOT);
        for (name, copy) in &mut slot.caches {
            copy.folder = folder.join(CACHES).join(name);
        }
        Self { folder, ..slot }
    }

    pub fn save(&self) -> io::Result<()> {
        fs::write(self.folder.join(CONTENTS), rmp_serde::to_vec(self).map_err(io::Error::other)?)
    }

    /// A folder for things that last only as long as the step.
    pub fn own(&self) -> PathBuf {
        self.folder.join(OWN)
    }

    pub fn set_holder(&self, holder: &Holder) -> io::Result<()> {
        fs::write(self.folder.join(HOLDER), holder.in_file_name())
    }

    pub fn private_copy(&mut self, cache: &str) -> &mut Replica {
        let copy = self.caches.entry(cache.into()).or_default();
        copy.folder = self.folder.join(CACHES).join(cache);
        copy
    }

    pub fn time_to_settle(&self) -> Duration {
        self.caches.values().map(Replica::time_to_settle).fold(self.root.time_to_settle(), Ord::max)
    }

    /// Removes the private copies of all caches but these.
    pub fn keep_only_copies_of(&mut self, names: &[&str]) -> io::Result<()> {
        self.caches.retain(|name, _| names.contains(&name.as_str()));
        for entry in self.folder.join(CACHES).read_dir().into_iter().flatten().flatten() {
            if !names.iter().any(|name| entry.file_name() == *name) {
                remove_tree(&entry.path())?;
            }
        }
        Ok(())
    }

    /// Removes all that a step left, which may hold a secret. Returns the files that the step wrote
    /// or deleted, from the root.
    pub fn tidy(
        &mut self,
        used_copies: &[String],
        known: Option<&Differences>,
    ) -> io::Result<Vec<PathBuf>> {
        let had_mounts = unmount_all(&self.folder)?;
        let written = self.root.sweep(known.filter(|_| !had_mounts))?;
        for name in used_copies {
            self.private_copy(name).sweep(None)?;
        }
        remove_tree(&self.own())?;
        remove_tree(&self.folder.join(HOLDER))?;
        Ok(written)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use tokio_util::sync::CancellationToken;

    use super::*;
    use crate::backend::workspace::tree::tree_of;
    use crate::source::FileTime;

    /// A folder with `source/file` in it, and an empty slot beside that.
    fn source_and_slot() -> (tempfile::TempDir, PathBuf, Slot) {
        let top = tempfile::tempdir().unwrap();
        let source = top.path().join("source");
        fs::create_dir(&source).unwrap();
        fs::write(source.join("file"), "text").unwrap();
        let slot = Slot::open(top.path().join("slot"));
        (top, source, slot)
    }

    #[test]
    fn once_a_slot_has_settled_any_write_changes_a_files_stamp() {
        let (_top, source, mut slot) = source_and_slot();
        let copy = slot.root.folder.join("file");
        // The clock may tick in time by chance.
        for _ in 0..10 {
            slot.root.fill(&tree_of(&source), false, &CancellationToken::new()).unwrap();
            std::thread::sleep(slot.time_to_settle());
            let now = FileTime::now();
            let metadata = copy.metadata().unwrap();
            assert!(now > FileTime::changed(&metadata));
            assert!(slot.root.differences(&[]).unwrap().touched.is_empty());
            assert_eq!(slot.root.sweep(None).unwrap(), [] as [PathBuf; 0]);
            assert!(copy.exists());
            fs::write(&copy, "edit").unwrap();
            assert_eq!(slot.root.sweep(None).unwrap(), [Path::new("file")]);
        }
    }

    #[test]
    fn a_folder_gets_its_sources_mode_whichever_of_them_has_changed() {
        let (_top, source, mut slot) = source_and_slot();
        let copy = slot.root.folder.clone();
        for (changed, mode) in [(&source, 0o755), (&source, 0o750), (&copy, 0o700)] {
            fs::set_permissions(changed, fs::Permissions::from_mode(mode)).unwrap();
            slot.root.fill(&tree_of(&source), false, &CancellationToken::new()).unwrap();
            let [ours, theirs] = [&copy, &source].map(|it| it.metadata().unwrap().permissions());
            assert_eq!(ours, theirs);
            std::thread::sleep(slot.time_to_settle());
        }
    }

    #[test]
    fn only_a_file_that_is_gone_from_a_live_folder_is_left_out() {
        let (_top, source, mut slot) = source_and_slot();
        let tree = tree_of(&source);
        let mut fill = |is_live| slot.root.fill(&tree, is_live, &CancellationToken::new());
        let file = source.join("file");
        fs::remove_file(&file).unwrap();
        assert!(fill(false).is_err());
        assert!(fill(true).is_ok());
        std::os::unix::fs::symlink(&file, &file).unwrap();
        assert!(fill(true).is_err());
    }
}
