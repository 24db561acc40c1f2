//! Implements [`Sandboxes`] and [`Sandbox`] for steps that run on this machine itself. Each step
//! borrows a folder from `local`, and its command runs there as a process.

use std::cell::RefCell;
use std::fs;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use super::as_image;
use super::caches::LinkedCaches;
use super::commands::mask;
use super::mode::Host;
use crate::backend::checkout::{Checkout, additions, hidden_notice};
use crate::backend::local::process::{self, Scope};
use crate::backend::local::{self, Borrowed, HOME, Paths, Slot, WORKSPACE, Workspaces, fault};
use crate::backend::saved::SavedName;
use crate::backend::script::{self, Layout};
use crate::backend::workspace::{Files, Prepared, Start};
use crate::backend::{
    Deadline, Destination, Ended, Logs, Sandbox, Sandboxes, Say, Shared, blocking,
};
use crate::machine::{Gpu, Holder, MASKS};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::Image;
use crate::suite::Job;

/// The slot in which `prepare` ran, if it may have installed something on the machine that leads
/// there, as `pip install -e .` does. It stays filled, and no job runs in it.
type Installation = Rc<RefCell<Option<Slot>>>;

pub struct Folders {
    host: Host,
    shared: Rc<Shared>,
    setup: Job,
    workspaces: Workspaces,
    caches: LinkedCaches,
    installation: Installation,
}

impl Folders {
    pub fn new(host: Host, shared: Rc<Shared>, setup: &Job) -> Self {
        Self {
            host,
            caches: LinkedCaches::of(&shared, setup),
            workspaces: Workspaces::new(shared.clone(), setup),
            setup: setup.clone(),
            shared,
            installation: Installation::default(),
        }
    }

    async fn borrow(&self, step: &Step) -> Result<Borrowed, Fault> {
        let caches = self.caches.clone();
        let usage = step.inputs.caches;
        let add_links = move |slot: &Slot| caches.add_links(slot, usage);
        let (borrowed, ()) = self.workspaces.borrow(step, add_links).await?;
        Ok(borrowed)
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
        command.env(local::MARK, &slot.folder);
        // An image keeps tools and settings in its user's home.
        if self.host == Host::ForHostTargets {
            command.env("HOME", slot.root.join(HOME));
        }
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
    async fn fetch_image(&self, _: &Destination, _: Say<'_>) -> Result<Option<Image>, Fault> {
        Ok(as_image::declared_image(&self.setup))
    }

    fn warnings(&self) -> Vec<String> {
        match self.host {
            Host::ForHostTargets => Vec::new(),
            Host::AsTheImage => as_image::warning(&self.setup.work).into_iter().collect(),
        }
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        self.workspaces.send_source().await?;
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

    /// A `prepare` that was written for a container installs things outside its sandbox.
    fn can_save(&self) -> bool {
        self.host == Host::ForHostTargets
    }

    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        self.workspaces.save(name, prepared).await
    }

    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        self.workspaces.start_from_saved(name, prepared, start).await
    }

    fn why_slow(&self) -> Option<String> {
        self.workspaces.why_slow()
    }

    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        let borrowed = self.borrow(step).await?;
        let slot = borrowed.slot();
        // What `prepare` installed names a slot's workspace, so that must lead to the checkout.
        let mut checkout = Checkout::open(&self.shared)?;
        let prepared = slot.root.join("prepared");
        replace_workspace(slot, &checkout)?;
        if let Some(installation) = &*self.installation.borrow() {
            replace_workspace(installation, &checkout)?;
        }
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
        step.command = process::in_foreground(step.command);
        let mut command = self.command(&step, gpus, slot);
        process::attend(&mut command, &slot.folder, &self.shared).await
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let borrowed = self.borrow(step).await?;
        Ok(Box::new(InFolder {
            host: self.host,
            command: self.command(step, gpus, borrowed.slot()),
            borrowed,
            caches: self.caches.clone(),
            installation: self.installation.clone(),
        }))
    }
}

/// Moves the slot's workspace to `prepared`, and puts a link to the checkout in its place.
fn replace_workspace(slot: &Slot, checkout: &Checkout) -> Result<(), Fault> {
    let workspace = slot.root.join(WORKSPACE);
    fs::rename(&workspace, slot.root.join("prepared")).map_err(fault)?;
    std::os::unix::fs::symlink(&checkout.root, &workspace).map_err(fault)
}

struct InFolder {
    host: Host,
    command: Command,
    borrowed: Borrowed,
    caches: LinkedCaches,
    installation: Installation,
}

#[async_trait(?Send)]
impl Sandbox for InFolder {
    fn start(&self) -> Arc<Start> {
        self.borrowed.slot().start.clone()
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(self.borrowed.slot().files())
    }

    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        let folder = &self.borrowed.slot().folder;
        process::run(&mut self.command, folder, Scope::ProcessGroup, logs, deadline, started).await
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        self.command.status().await.map(process::code_of).map_err(fault)
    }

    async fn become_start(&mut self, left: Start) -> Result<(), Fault> {
        let caches = self.caches.clone();
        let root = self.borrowed.slot().root.clone();
        blocking(move || caches.settle_after_prepare(&root)).await??;
        self.borrowed.become_start(left, Paths::OfEachSlot).await?;
        if self.host == Host::AsTheImage {
            let caches = self.caches.clone();
            let slot = self.borrowed.refill().await?;
            caches.add_links(&slot, crate::plan::CacheUse::Shared).map_err(fault)?;
            self.installation.replace(Some(slot));
        }
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        self.borrowed.give_back().await
    }
}
