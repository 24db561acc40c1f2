//! Lends workspaces to one target's steps, for the host and Apptainer back ends. It holds the
//! target's `pool`, and replaces that once `prepare` has run.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use super::layers::Layers;
use super::overlay::FASTER;
use super::pool::{Paths, Pool, Slot};
use super::{WORKSPACE, fault, remove_tree};
use crate::backend::saved::SavedName;
use crate::backend::workspace::{Canary, Prepared, Start};
use crate::backend::{Shared, blocking};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::Role;
use crate::suite::Job;

/// The pool of the steps that get the source, once that has been sent. `prepare` replaces it.
type CurrentPool = Rc<RefCell<Option<Arc<Pool>>>>;

pub struct Workspaces {
    shared: Rc<Shared>,
    setup: Job,
    current: CurrentPool,
}

impl Workspaces {
    pub fn new(shared: Rc<Shared>, setup: &Job) -> Self {
        Self { shared, setup: setup.clone(), current: CurrentPool::default() }
    }

    async fn new_pool(&self, base: PathBuf, start: Start) -> Result<Arc<Pool>, Fault> {
        let scratch = self.shared.scratch.clone();
        let cancel = self.shared.cancel.clone();
        let pool =
            blocking(move || Pool::new(&scratch, Layers::of(base)?, start.into(), cancel)).await?;
        pool.map(Arc::new).map_err(fault)
    }

    fn current_pool(&self) -> Result<Arc<Pool>, Fault> {
        self.current.borrow().clone().ok_or_else(|| Fault::internal("no source was sent"))
    }

    async fn pool_for(&self, step: &Step) -> Result<Arc<Pool>, Fault> {
        if step.inputs.source {
            return self.current_pool();
        }
        let empty = self.shared.scratch.join("empty");
        fs::create_dir_all(&empty).map_err(fault)?;
        self.new_pool(empty, Start::default()).await
    }

    pub async fn send_source(&self) -> Result<(), Fault> {
        let Shared { snapshot, site, .. } = &*self.shared;
        let start = Start::of_source(snapshot, site, &self.setup);
        let pool = self.new_pool(snapshot.folder_above(), start).await?;
        self.current.replace(Some(pool));
        Ok(())
    }

    pub async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        let pool = self.current_pool()?;
        let folder = name.folder();
        let prepared = prepared.clone();
        blocking(move || pool.save(&folder, &prepared)).await?.map_err(fault)
    }

    /// As [`crate::backend::Sandboxes::start_from_saved`].
    pub async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        let caches = self.shared.site.caches_of(&self.setup);
        if !caches.iter().all(|cache| cache.folder(&self.shared).exists()) {
            return Ok(false);
        }
        let pool = Pool::of_saved(&self.shared, name.folder(), prepared, start).await?;
        let is_usable = pool.is_some();
        self.current.replace(pool.map(Arc::new));
        Ok(is_usable)
    }

    pub fn why_slow(&self) -> Option<String> {
        let pool = self.current.borrow();
        let refusal = pool.as_ref()?.overlay_refusal()?;
        Some(format!(
            "the workspace is copied, since no overlay can be mounted ({refusal}); {FASTER}"
        ))
    }

    /// A slot that is ready for the step, and what `set_up` returned. That adds the back end's own
    /// things, such as caches, before any canary is planted. It may block.
    pub async fn borrow<T: Send + 'static>(
        &self,
        step: &Step,
        set_up: impl FnOnce(&Slot) -> io::Result<T> + Send + 'static,
    ) -> Result<(Borrowed, T), Fault> {
        let pool = self.pool_for(step).await?;
        let lender = pool.clone();
        let step = step.clone();
        let fill = move || {
            let slot = take_slot(&lender, &step)?;
            let added = set_up(&slot).map_err(fault)?;
            if let Some(canary) = slot.start.canary(&step)? {
                plant(&slot.root.join(WORKSPACE), &canary).map_err(fault)?;
            }
            Ok::<_, Fault>((slot, added))
        };
        let filled = blocking(fill).await?;
        self.shared.uninterrupted()?;
        let (slot, added) = filled?;
        Ok((Borrowed { slot: Some(slot), pool, later_steps: self.current.clone() }, added))
    }
}

fn take_slot(pool: &Pool, step: &Step) -> Result<Slot, Fault> {
    let slot = if step.role == Role::Prepare { pool.take_copy() } else { pool.take() };
    let slot = slot.map_err(fault)?;
    let workspace = slot.root.join(WORKSPACE);
    if !slot.start.first_and_last_file().iter().all(|file| workspace.join(file).exists()) {
        return Err(Fault::runner("the source did not arrive in the job's folder"));
    }
    Ok(slot)
}

fn plant(workspace: &Path, canary: &Canary) -> io::Result<()> {
    for folder in &canary.folders {
        fs::create_dir(workspace.join(folder))?;
    }
    let path = workspace.join(&canary.path);
    // What is there may be a link, which a write would follow.
    remove_tree(&path)?;
    fs::write(path, &canary.text)
}

/// A slot that one step is using.
pub struct Borrowed {
    /// `None` once later steps start from it.
    slot: Option<Slot>,
    pool: Arc<Pool>,
    later_steps: CurrentPool,
}

impl Borrowed {
    pub fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("a sandbox is not used after it has become a start")
    }

    /// Has the target's later steps start from what `prepare` left in this slot.
    pub async fn become_start(&mut self, left: Start, paths: Paths) -> Result<(), Fault> {
        let slot = self.slot.take().ok_or_else(|| Fault::internal("a sandbox is kept twice"))?;
        let pool = self.pool.clone();
        let prepared = blocking(move || pool.after_prepare(slot, left, paths)).await?;
        self.later_steps.replace(Some(prepared.map_err(fault)?.into()));
        Ok(())
    }

    /// After [`Self::become_start`]: the slot in which `prepare` ran, filled as any later step's is.
    /// It is no longer the pool's.
    pub async fn refill(&self) -> Result<Slot, Fault> {
        let pool = self.later_steps.borrow().clone();
        let pool = pool.ok_or_else(|| Fault::internal("`prepare` left no pool"))?;
        blocking(move || pool.take()).await?.map_err(fault)
    }

    pub async fn give_back(self) -> Result<(), Fault> {
        let Self { slot: Some(slot), pool, .. } = self else { return Ok(()) };
        blocking(move || pool.give_back(slot)).await?.map_err(fault)
    }
}
