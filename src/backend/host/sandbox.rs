//! One step of a host target: its folder, its caches and its command.

use std::cell::RefCell;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::{FASTER, mask, path_of};
use crate::backend::checkout::{Checkout, additions, hidden_notice};
use crate::backend::local::{self, HOME, Layers, Pool, Slot, WORKSPACE, fault};
use crate::backend::saved::SavedName;
use crate::backend::script::{self, Layout};
use crate::backend::workspace::{Canary, Files, Prepared, Start};
use crate::backend::{Deadline, Ended, Logs, Sandbox, Sandboxes, Say, Shared, blocking};
use crate::machine::{Gpu, Holder, MASKS};
use crate::outcome::Fault;
use crate::plan::{CacheUse, Step};
use crate::store::Role;
use crate::suite::Job;

/// A cache, which each step reaches by a link.
#[derive(Clone)]
struct LinkedCache {
    /// The link's path from the sandbox's root.
    link: PathBuf,
    folder: PathBuf,
}

pub struct Folders {
    shared: Rc<Shared>,
    setup: Job,
    caches: Vec<LinkedCache>,
    /// For the steps that get the source, once it has been sent. `prepare` replaces it.
    pool: Rc<RefCell<Option<Arc<Pool>>>>,
}

impl Folders {
    pub fn new(shared: Rc<Shared>, setup: &Job) -> Self {
        let caches = shared.site.caches_of(setup).into_iter().map(|cache| LinkedCache {
            link: path_of(&cache.place).into(),
            folder: cache.folder(&shared),
        });
        Self { caches: caches.collect(), setup: setup.clone(), pool: Rc::default(), shared }
    }

    async fn new_pool(&self, base: PathBuf, start: Start) -> Result<Arc<Pool>, Fault> {
        let scratch = self.shared.scratch.clone();
        let cancel = self.shared.cancel.clone();
        let pool =
            blocking(move || Pool::new(&scratch, Layers::of(base)?, start.into(), cancel)).await?;
        pool.map(Arc::new).map_err(fault)
    }

    fn prepared_pool(&self) -> Result<Arc<Pool>, Fault> {
        self.pool.borrow().clone().ok_or_else(|| Fault::internal("no source was sent"))
    }

    async fn pool_for(&self, step: &Step) -> Result<Arc<Pool>, Fault> {
        if step.inputs.source {
            return self.prepared_pool();
        }
        let empty = self.shared.scratch.join("empty");
        fs::create_dir_all(&empty).map_err(fault)?;
        self.new_pool(empty, Start::default()).await
    }

    async fn slot_for(&self, pool: &Arc<Pool>, step: &Step) -> Result<Slot, Fault> {
        let pool = pool.clone();
        let step = step.clone();
        let caches = self.caches.clone();
        let cancel = self.shared.cancel.clone();
        let filled = blocking(move || fill_slot(&pool, &step, &caches, &cancel)).await?;
        self.shared.uninterrupted()?;
        filled
    }

    fn command(&self, step: &Step, gpus: &[Gpu], slot: &Slot) -> Command {
        let layout = Layout {
            root: &slot.root.to_string_lossy(),
            in_container: false,
            stale: &slot.start.stale_files(step),
        };
        let words = script::command_line(step, &layout);
        let secrets = &self.shared.secrets;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(slot.root.join(WORKSPACE));
        command.env("HOME", slot.root.join(HOME)).env(local::MARK, &slot.folder);
        for name in secrets.names().map(String::as_str).chain(MASKS) {
            command.env_remove(name);
        }
        if !step.emulated {
            command.env(MASKS[0], mask(gpus));
        }
        command.envs(step.env.iter().map(|(name, value)| (name, secrets.reveal(value))));
        command
    }
}

#[async_trait(?Send)]
impl Sandboxes for Folders {
    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        let Shared { snapshot, site, .. } = &*self.shared;
        let start = Start::of_source(snapshot, site, &self.setup);
        let pool = self.new_pool(snapshot.folder_above(), start).await?;
        self.pool.replace(Some(pool));
        Ok(Vec::new())
    }

    /// These choose the tools that a command finds, as an image does for a container.
    fn surroundings(&self) -> Vec<String> {
        let variable = |name| std::env::var(name).unwrap_or_default();
        let mut all =
            Vec::from(["PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "ROCM_PATH"].map(variable));
        let rocm = std::env::var_os("ROCM_PATH").unwrap_or("/opt/rocm".into());
        all.push(fs::read_to_string(Path::new(&rocm).join(".info/version")).unwrap_or_default());
        all
    }

    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        let pool = self.prepared_pool()?;
        let folder = name.folder();
        let prepared = prepared.clone();
        blocking(move || pool.save(&folder, &prepared)).await?.map_err(fault)
    }

    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        if !self.caches.iter().all(|cache| cache.folder.exists()) {
            return Ok(false);
        }
        let pool = Pool::of_saved(&self.shared, name.folder(), prepared, start).await?;
        let is_usable = pool.is_some();
        self.pool.replace(pool.map(Arc::new));
        Ok(is_usable)
    }

    fn why_slow(&self) -> Option<String> {
        let pool = self.pool.borrow();
        let refusal = pool.as_ref()?.overlay_refusal()?;
        Some(format!(
            "the workspace is copied, since no overlay can be mounted ({refusal}); {FASTER}"
        ))
    }

    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        let slot = self.slot_for(&self.prepared_pool()?, step).await?;
        // What `prepare` installed names the slot's workspace, so that must lead to the checkout.
        let mut checkout = Checkout::open(&self.shared)?;
        let workspace = slot.root.join(WORKSPACE);
        let prepared = slot.root.join("prepared");
        fs::rename(&workspace, &prepared).map_err(fault)?;
        std::os::unix::fs::symlink(&checkout.root, &workspace).map_err(fault)?;
        let added = additions(&self.shared, &self.setup, &slot.start);
        let mut hidden = Vec::new();
        for path in added.into_iter().map(|it| it.path).chain(slot.start.mounted.clone()) {
            if !checkout.add_link(&path, &prepared.join(&path))? {
                hidden.push(path);
            }
        }
        if !hidden.is_empty() {
            say(hidden_notice(&hidden));
        }
        let mut step = step.clone();
        step.command = local::process::in_foreground(step.command);
        let mut command = self.command(&step, gpus, &slot);
        local::process::attend(&mut command, &slot.folder, &self.shared).await
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let pool = self.pool_for(step).await?;
        let slot = self.slot_for(&pool, step).await?;
        Ok(Box::new(InFolder {
            command: self.command(step, gpus, &slot),
            slot: Some(slot),
            pool,
            later_steps: self.pool.clone(),
            caches: self.caches.clone(),
            cancel: self.shared.cancel.clone(),
        }))
    }
}

fn fill_slot(
    pool: &Pool,
    step: &Step,
    caches: &[LinkedCache],
    cancel: &CancellationToken,
) -> Result<Slot, Fault> {
    let slot = if step.role == Role::Prepare { pool.take_copy() } else { pool.take() };
    let slot = slot.map_err(fault)?;
    let workspace = slot.root.join(WORKSPACE);
    if !slot.start.first_and_last_file().iter().all(|file| workspace.join(file).exists()) {
        return Err(Fault::runner("the source did not arrive in the job's folder"));
    }
    for (number, cache) in caches.iter().enumerate() {
        let own = slot.step_folder().join(format!("cache-{number}"));
        cache.add_link(&slot.root, step.inputs.caches, &own, cancel).map_err(fault)?;
    }
    if let Some(canary) = slot.start.canary(step)? {
        plant(&workspace, &canary).map_err(fault)?;
    }
    Ok(slot)
}

fn plant(workspace: &Path, canary: &Canary) -> io::Result<()> {
    for folder in &canary.folders {
        fs::create_dir(workspace.join(folder))?;
    }
    let path = workspace.join(&canary.path);
    // What is there may be a link, which a write would follow.
    local::remove_tree(&path)?;
    fs::write(path, &canary.text)
}

impl LinkedCache {
    /// Whether a link lies between the sandbox's root and the cache's place.
    fn is_behind_a_link(&self, root: &Path) -> bool {
        self.link.ancestors().skip(1).any(|folder| root.join(folder).is_symlink())
    }

    fn add_link(
        &self,
        root: &Path,
        usage: CacheUse,
        own: &Path,
        cancel: &CancellationToken,
    ) -> io::Result<()> {
        if self.is_behind_a_link(root) {
            let place = self.link.display();
            let problem = format!("the cache at {place} lies behind a link; give its real place");
            return Err(io::Error::other(problem));
        }
        let link = root.join(&self.link);
        fs::create_dir_all(link.parent().unwrap_or(root))?;
        // It covers what is there, as a mount would.
        local::remove_tree(&link)?;
        std::os::unix::fs::symlink(local::cache_for_step(&self.folder, usage, own, cancel)?, link)
    }

    /// In a container, `rm -rf build` empties a cache at `build`, and a new build then fills it. Here
    /// that removes only the link, so what `prepare` put in its place is moved into the cache.
    fn settle_after_prepare(&self, root: &Path, cancel: &CancellationToken) -> Result<(), Fault> {
        let link = root.join(&self.link);
        if link.read_link().is_ok_and(|target| target == self.folder) {
            return Ok(());
        }
        if self.is_behind_a_link(root) || link.symlink_metadata().is_ok_and(|it| !it.is_dir()) {
            return Err(Fault::workload(format!(
                "`prepare` put a file or a link in place of the cache at {}; leave that a folder",
                self.link.display()
            )));
        }
        local::adopt_folder(&link, &self.folder, cancel).map_err(fault)?;
        local::remove_tree(&link).map_err(fault)
    }
}

struct InFolder {
    command: Command,
    /// `None` once later steps start from it.
    slot: Option<Slot>,
    pool: Arc<Pool>,
    later_steps: Rc<RefCell<Option<Arc<Pool>>>>,
    caches: Vec<LinkedCache>,
    cancel: CancellationToken,
}

impl InFolder {
    fn slot(&self) -> &Slot {
        self.slot.as_ref().expect("a sandbox is not used after it has become a start")
    }
}

#[async_trait(?Send)]
impl Sandbox for InFolder {
    fn start(&self) -> Arc<Start> {
        self.slot().start.clone()
    }

    fn files(&self) -> Box<dyn Files> {
        self.slot().files()
    }

    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        let folder = self.slot().folder.clone();
        local::process::run(&mut self.command, &folder, logs, deadline, started).await
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        self.command.status().await.map(local::process::code_of).map_err(fault)
    }

    async fn become_start(&mut self, left: Start) -> Result<(), Fault> {
        let slot = self.slot.take().ok_or_else(|| Fault::internal("a sandbox is kept twice"))?;
        let pool = self.pool.clone();
        let caches = self.caches.clone();
        let cancel = self.cancel.clone();
        let prepared = blocking(move || {
            for cache in &caches {
                cache.settle_after_prepare(&slot.root, &cancel)?;
            }
            pool.after_prepare(slot, left, true).map_err(fault)
        });
        self.later_steps.replace(Some(prepared.await??.into()));
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        let Self { slot: Some(slot), pool, .. } = *self else { return Ok(()) };
        blocking(move || pool.give_back(slot)).await?.map_err(fault)
    }
}
