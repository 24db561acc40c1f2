//! Keeps the folders, called slots, in which a target's steps run. `workspaces` lends a slot to one
//! step at a time, and the pool fills it afresh for the next, with an `overlay` or a `copy`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tokio_util::sync::CancellationToken;

use super::copy::{Original, Stamps, restore};
use super::files::{LocalFiles, Tracking};
use super::layers::Layers;
use super::overlay::Overlay;
use super::relocate::Mentions;
use super::remove::unmount_all;
use super::{HOME, OUT, WORKSPACE, remove_tree};
use crate::backend::workspace::Start;
use crate::source::Content;
use crate::store::digest::Hashing;

/// Up to this, a copy is as quick as an overlay, and leaves no mount behind if the run is killed.
const SMALL_FILES: usize = 200;
const SMALL_BYTES: u64 = 16 << 20;

const SLOT: &str = "slot-";
/// How many random characters end a slot's name.
const RANDOM: usize = 6;
const ROOT: &str = "root";

/// The paths at which steps find their files.
#[derive(Clone, Copy, PartialEq)]
pub enum Paths {
    /// As in a container.
    AlwaysTheSame,
    /// So files that name the slot in which `prepare` ran are rewritten for each other slot.
    OfEachSlot,
}

/// One folder of a pool.
pub struct Slot {
    /// Holds `root`, and whatever else the slot needs.
    pub folder: PathBuf,
    /// What the step sees: `workspace/` and `probegate/`.
    pub root: PathBuf,
    pub start: Arc<Start>,
    /// Holds the files that differ from the pool's, since they name this slot's root.
    own_layer: Option<PathBuf>,
    tracking: Tracking,
}

impl Slot {
    /// A folder for things that last only as long as the step.
    pub fn step_folder(&self) -> PathBuf {
        self.folder.join("step")
    }

    pub fn files(&self) -> LocalFiles {
        LocalFiles {
            folder: self.folder.clone(),
            root: self.root.clone(),
            tracking: self.tracking.clone(),
        }
    }
}

/// Every method blocks.
pub struct Pool {
    scratch: PathBuf,
    pub(super) cancel: CancellationToken,
    /// What each slot's root starts with. It never changes.
    pub(super) base: Layers,
    is_small: bool,
    pub(super) mentions: Mentions,
    start: Arc<Start>,
    idle: Mutex<Vec<Slot>>,
    /// Why no overlay can be mounted, once one has been refused.
    refusal: OnceLock<String>,
}

impl Pool {
    pub fn new(
        scratch: &Path,
        base: Layers,
        start: Arc<Start>,
        cancel: CancellationToken,
    ) -> io::Result<Self> {
        let paths = &base.paths;
        let size_of = |path: &PathBuf| base.find(path).symlink_metadata().map_or(0, |it| it.len());
        let is_small =
            paths.len() <= SMALL_FILES && paths.iter().map(size_of).sum::<u64>() <= SMALL_BYTES;
        Ok(Self {
            scratch: scratch.to_owned(),
            cancel,
            base,
            is_small,
            mentions: Mentions::default(),
            start,
            idle: Mutex::default(),
            refusal: OnceLock::new(),
        })
    }

    pub fn overlay_refusal(&self) -> Option<&str> {
        self.refusal.get().map(String::as_str)
    }

    /// A slot that is ready for a step.
    pub fn take(&self) -> io::Result<Slot> {
        let mut slot = self.idle_or_new()?;
        if self.is_small || self.refusal.get().is_some() {
            self.fill_with_copy(&mut slot)?;
        } else if let Err(error) = self.fill_with_overlay(&mut slot) {
            self.refusal.get_or_init(|| error.to_string());
            self.fill_with_copy(&mut slot)?;
        }
        Self::add_job_folders(slot)
    }

    /// A slot for `prepare`, which is a plain folder so that it can become a pool's base.
    pub fn take_copy(&self) -> io::Result<Slot> {
        let mut slot = self.idle_or_new()?;
        self.fill_with_copy(&mut slot)?;
        Self::add_job_folders(slot)
    }

    fn add_job_folders(slot: Slot) -> io::Result<Slot> {
        for folder in [WORKSPACE, HOME, OUT] {
            fs::create_dir_all(slot.root.join(folder))?;
        }
        Ok(slot)
    }

    /// Ends a step's use of a slot.
    pub fn give_back(&self, slot: Slot) -> io::Result<()> {
        unmount_all(&slot.folder)?;
        remove_tree(&slot.step_folder())?;
        // A trace can be large, and may hold the job's environment.
        if slot.root.symlink_metadata()?.is_dir() && !slot.root.join("probegate").is_symlink() {
            remove_tree(&slot.root.join(OUT))?;
            self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(slot);
        }
        Ok(())
    }

    /// The pool whose steps start from what `prepare` left in `slot`.
    pub fn after_prepare(&self, slot: Slot, left: Start, paths: Paths) -> io::Result<Self> {
        unmount_all(&slot.folder)?;
        let base = slot.folder.join("prepared");
        fs::create_dir_all(base.join("probegate"))?;
        for folder in [WORKSPACE, HOME] {
            if slot.root.join(folder).is_dir() {
                fs::rename(slot.root.join(folder), base.join(folder))?;
            }
        }
        remove_tree(&slot.root)?;
        remove_tree(&slot.step_folder())?;

        let base = Layers::of(base)?;
        let mut pool = Self::new(&self.scratch, base, left.into(), self.cancel.clone())?;
        if paths == Paths::OfEachSlot {
            pool.mentions = Mentions::find(&pool.base, &slot.root)?;
        }
        let start = pool.start.clone();
        pool.idle = vec![Slot { start, tracking: Tracking::default(), ..slot }].into();
        Ok(pool)
    }

    /// The start of a slot's name. It makes the slot's root as long as the one that files mention,
    /// which may be an earlier run's; `None` if no name is short enough.
    pub(super) fn slot_prefix(&self) -> Option<String> {
        if self.mentions.files.is_empty() {
            return Some(SLOT.into());
        }
        let shortest = self.scratch.join("x".repeat(RANDOM)).join(ROOT);
        let length = self.mentions.root_length.checked_sub(shortest.as_os_str().len())?;
        Some(format!("{SLOT:-<length$.length$}"))
    }

    fn idle_or_new(&self) -> io::Result<Slot> {
        if let Some(slot) = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop() {
            return Ok(slot);
        }
        let prefix = self.slot_prefix().ok_or_else(|| io::Error::other("TMPDIR is too long"))?;
        let mut builder = tempfile::Builder::new();
        let folder = builder.prefix(&prefix).rand_bytes(RANDOM).tempdir_in(&self.scratch)?.keep();
        let mut slot = Slot {
            root: folder.join(ROOT),
            folder,
            start: self.start.clone(),
            own_layer: None,
            tracking: Tracking::default(),
        };
        if !self.mentions.files.is_empty() {
            let layer = slot.folder.join("own");
            self.mentions.rewrite(&self.base, &layer, &slot.root, &self.cancel)?;
            slot.start = self.start_with(&layer)?.into();
            slot.own_layer = Some(layer);
        }
        Ok(slot)
    }

    /// The pool's start, with the source files as they are in a slot's own layer.
    fn start_with(&self, layer: &Path) -> io::Result<Start> {
        let mut start = Start::clone(&self.start);
        let mentions = self.mentions.paths().filter_map(|path| path.strip_prefix(WORKSPACE).ok());
        for path in mentions.filter(|path| self.start.is_source(path)) {
            let copy = layer.join(WORKSPACE).join(path);
            let content = match copy.read_link() {
                Ok(target) => Content::Link(target),
                Err(_) => Content::File(Hashing::new(fs::File::open(copy)?).finish()?),
            };
            start.rewrite(path, content);
        }
        Ok(start)
    }

    fn fill_with_overlay(&self, slot: &mut Slot) -> io::Result<()> {
        let layers: Vec<_> = slot.own_layer.as_deref().into_iter().chain(self.base.all()).collect();
        let overlay = Overlay::mount(&layers, &slot.step_folder(), &slot.root)?;
        slot.tracking = Tracking::UpperLayer(overlay.upper);
        Ok(())
    }

    fn fill_with_copy(&self, slot: &mut Slot) -> io::Result<()> {
        let mut stamps = match std::mem::take(&mut slot.tracking) {
            Tracking::Stamps(stamps) => Arc::unwrap_or_clone(stamps),
            Tracking::UpperLayer(_) => Stamps::default(),
        };
        let find = |path: &Path| match &slot.own_layer {
            Some(layer) if self.mentions.files.contains_key(path.as_os_str()) => layer.join(path),
            _ => self.base.find(path),
        };
        let original = Original { paths: &self.base.paths, find: &find };
        restore(&slot.root, &original, &mut stamps, &self.cancel)?;
        slot.tracking = Tracking::Stamps(stamps.into());
        Ok(())
    }
}
