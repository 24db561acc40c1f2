//! Keeps all that a target has between runs: its caches, the result of its `prepare`, and the slots
//! in which its steps run. These depend on each other, so they are one folder, which is named,
//! locked and removed as one.
//!
//! `storage` finds the folders, `lane` locks them, and `claim` takes one for a run. `times`, `builds`
//! and `prepared` keep a state right while the source changes, and `recover` after a run has died.

mod builds;
mod caches;
pub mod claim;
mod inputs;
pub mod lane;
pub mod layer;
pub mod prepared;
mod recipe;
mod record;
pub mod recover;
mod remembered;
mod slots;
mod storage;
pub mod survey;
mod times;

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;
use std::{fs, io};

pub use caches::{Cache, holds_secret, path_of};
pub use inputs::Inputs;
use lane::{About, Keeps, Lane};
pub use recipe::Recipe;
use record::Record;
use recover::InUse;
pub use remembered::Remembered;
pub use slots::{Slot, first_root, stop_steps};
pub use storage::Storage;

use super::local::remove_tree;
use crate::secrets::Secrets;
use crate::source::{FileTime, cache_home};
use crate::suite::CachePlace;

const INVENTORIES: &str = "probegate-inventories";

/// The folder of the lists of images' packages. They belong to no one target.
pub fn inventories() -> PathBuf {
    cache_home().join(INVENTORIES)
}

/// Where the inventory that has this key is kept.
pub fn inventory_path(key: &str) -> PathBuf {
    inventories().join(format!("{key}.json"))
}

/// A state that this run holds. Every method that touches its files blocks.
pub struct State {
    lane: Lane,
    /// Without the number of its lane; `None` for a spare one.
    name: Option<String>,
    pub about: About,
    pub caches: Vec<Cache>,
    opened: FileTime,
    has_secrets: bool,
    record: Mutex<Record>,
    steps: Mutex<Steps>,
}

#[derive(Default)]
struct Steps {
    idle: Vec<Slot>,
    /// How many slots this run has opened.
    slots: usize,
    /// How many steps have a slot, of any kind.
    unfinished: usize,
    /// When each step began that could write in the caches, and has not ended by itself.
    writers: Vec<FileTime>,
    /// When a step last took a slot or stopped writing. The caches may have changed until then.
    last_change: Option<Instant>,
}

impl State {
    /// `lane` must need no recovery.
    fn open(
        lane: Lane,
        name: Option<String>,
        about: About,
        caches: Vec<Cache>,
        has_secrets: bool,
    ) -> io::Result<Self> {
        let record = Record::read(&lane.folder).filter(|_| about.keeps != Keeps::Nothing);
        // With no record, nothing says what its files were built from.
        if record.is_none() {
            lane.empty()?;
            Record::default().write(&lane.folder)?;
        }
        lane.describe(&about)?;
        let top = lane.folder.join(caches::FOLDER);
        fs::create_dir_all(&top)?;
        for entry in top.read_dir()? {
            let path = entry?.path();
            let is_of =
                |cache: &Cache| cache.folder == path || caches::mark_of_gaps(&cache.folder) == path;
            if !caches.iter().any(is_of) {
                remove_tree(&path)?;
            }
        }
        let state = Self {
            lane,
            name,
            about,
            caches,
            opened: FileTime::now(),
            has_secrets,
            record: Mutex::new(record.unwrap_or_default()),
            steps: Mutex::default(),
        };
        state.mark_in_use(&state.steps())?;
        Ok(state)
    }

    pub fn folder(&self) -> &Path {
        &self.lane.folder
    }

    pub fn is_lasting(&self) -> bool {
        self.about.keeps != Keeps::Nothing
    }

    /// The caches that hold what is built from the source.
    fn workspace_caches(&self) -> impl Iterator<Item = &Cache> {
        self.caches.iter().filter(|cache| matches!(cache.place, CachePlace::Workspace(_)))
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn steps(&self) -> MutexGuard<'_, Steps> {
        self.steps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only this run can search for its secrets. If it dies, all that it wrote in a cache must go.
    fn mark_in_use(&self, steps: &Steps) -> io::Result<()> {
        let since =
            if self.has_secrets { Some(self.opened) } else { steps.writers.iter().min().copied() };
        InUse { since }.write(self.folder())
    }

    /// The idle slot with the lowest number, or a new one. So a step that runs alone gets the first.
    pub fn take_slot(&self) -> Slot {
        let mut steps = self.steps();
        steps.unfinished += 1;
        steps.last_change = Some(Instant::now());
        steps.idle.sort_by(|a, b| b.folder.cmp(&a.folder));
        if let Some(slot) = steps.idle.pop() {
            return slot;
        }
        let folder = self.folder().join(slots::FOLDER).join(steps.slots.to_string());
        steps.slots += 1;
        drop(steps);
        Slot::open(folder)
    }

    pub fn return_slot(&self, slot: Slot) {
        let mut steps = self.steps();
        steps.unfinished -= 1;
        steps.idle.push(slot);
    }

    /// A slot for a step that needs none of the source.
    pub fn take_empty_slot(&self) -> io::Result<Slot> {
        let top = self.folder().join(slots::FOLDER);
        fs::create_dir_all(&top)?;
        let folder = tempfile::Builder::new().prefix("empty-").tempdir_in(top)?.keep();
        self.steps().unfinished += 1;
        Ok(Slot::open(folder))
    }

    pub fn remove_empty_slot(&self, slot: &Slot) -> io::Result<()> {
        remove_tree(&slot.folder)?;
        self.steps().unfinished -= 1;
        Ok(())
    }

    /// Notes that a step may write in the caches from now on, until [`Self::end_writing`].
    pub fn begin_writing(&self) -> io::Result<FileTime> {
        // So that what an earlier step wrote a moment ago is not taken for this one's.
        let since = self.steps().last_change.map(|time| time.elapsed()).unwrap_or_default();
        std::thread::sleep(FileTime::TICK.saturating_sub(since));
        let began = FileTime::now();
        let mut steps = self.steps();
        steps.writers.push(began);
        self.mark_in_use(&steps).map(|()| began)
    }

    /// The step that began then ended by itself, so what it wrote can stay.
    pub fn end_writing(&self, began: FileTime) -> io::Result<()> {
        let mut steps = self.steps();
        steps.last_change = Some(Instant::now());
        if let Some(index) = steps.writers.iter().position(|&time| time == began) {
            steps.writers.remove(index);
        }
        self.mark_in_use(&steps)
    }

    /// Whether a step was given up while it had a slot, so that its files are as it left them.
    pub fn has_unfinished_steps(&self) -> bool {
        self.steps().unfinished > 0
    }

    /// Makes it ready for the next run. No step may be running. Unless there is time to search for
    /// the secrets, all that they could be in is removed.
    pub fn close(&self, secrets: &Secrets, keeps_slots: bool, has_time: bool) -> io::Result<()> {
        let folder = self.folder();
        if self.has_unfinished_steps() {
            stop_steps(folder);
        }
        // Its recovery moves what the user wrote to a safe place.
        if slots::all_of(folder).any(|slot| super::shell::is_open_in(&slot)) {
            return Err(io::Error::other("it still holds a shell's files"));
        }
        if !self.is_lasting() {
            return self.lane.remove();
        }
        let mut steps = self.steps();
        if let Some(&since) = steps.writers.iter().min() {
            caches::roll_back(folder, since)?;
        }
        self.remove_coverage_counts()?;
        match (self.has_secrets, has_time) {
            (true, true) => caches::remove_secrets(folder, self.opened, secrets)?,
            (true, false) => caches::roll_back(folder, self.opened)?,
            (false, _) => {}
        }
        if self.record().prepared.is_none() {
            remove_tree(&folder.join(prepared::FOLDER))?;
        }
        if keeps_slots && steps.unfinished == 0 {
            let copied = self.caches.iter().filter(|_| !self.has_secrets);
            let copied: Vec<_> = copied.map(|cache| cache.name.as_str()).collect();
            for slot in &mut steps.idle {
                slot.keep_only_copies_of(&copied)?;
                slot.save()?;
            }
        } else {
            remove_tree(&folder.join(slots::FOLDER))?;
        }
        InUse::remove(folder)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Command, Stdio};

    use super::*;

    fn state_in(top: &Path) -> State {
        let lane = Lane::claim(&top.join("state")).unwrap().unwrap();
        let about = About {
            suite: "probegate.yaml".into(),
            machine: crate::machine::identity(),
            target: Some("t".into()),
            runtime: None,
            image: None,
            keeps: Keeps::Builds,
        };
        State::open(lane, None, about, Vec::new(), false).unwrap()
    }

    #[test]
    fn a_step_is_unfinished_until_it_returns_its_slot() {
        let top = tempfile::tempdir().unwrap();
        let state = state_in(top.path());
        let slot = state.take_slot();
        assert!(state.has_unfinished_steps());
        state.return_slot(slot);
        assert!(!state.has_unfinished_steps());
    }

    #[test]
    fn closing_kills_a_step_that_was_given_up_and_removes_its_files() {
        let top = tempfile::tempdir().unwrap();
        let state = state_in(top.path());
        let slot = state.take_slot();
        fs::create_dir_all(slot.own()).unwrap();
        let mut step = Command::new("sh")
            .args(["-c", "echo; read line"])
            .env("PROBEGATE_SANDBOX", slot.own())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        step.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        state.close(&Secrets::default(), true, true).unwrap();
        // Waiting closes its input, so a step that is still alive ends by itself.
        assert_eq!(step.wait().unwrap().signal(), Some(9));
        assert!(!slot.folder.exists());
    }
}
