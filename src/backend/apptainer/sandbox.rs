//! Implements [`Sandboxes`] and [`Sandbox`] for Apptainer. It takes each step's workspace from
//! `local`, starts the container with `launch`, and keeps the layer that `prepare` leaves.

use std::cell::{OnceCell, RefCell};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use super::files::ContainerFiles;
use super::image::{ReadyImage, Source};
use super::launch::{self, Launch, PASS_IN, STARTED};
use super::mounts::{Bind, View};
use super::{settings, shell};
use crate::backend::checkout::Checkout;
use crate::backend::container_rules::trust_the_repository;
use crate::backend::local::process::{self, Scope};
use crate::backend::local::{self, Borrowed, Paths, Slot, Workspaces, fault};
use crate::backend::saved::SavedName;
use crate::backend::workspace::{Files, Prepared, Start};
use crate::backend::{Deadline, Destination, Ended, Logs, Sandbox, Sandboxes, Say, Shared};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Image, Role};
use crate::suite::Job;

/// The name of a layer's folder, in a step's folder and in a saved result's.
const LAYER: &str = "layer";

pub struct Containers {
    shared: Rc<Shared>,
    setup: Job,
    workspaces: Workspaces,
    image: OnceCell<ReadyImage>,
    prepared_layer: Rc<RefCell<Option<PathBuf>>>,
}

impl Containers {
    pub fn new(shared: Rc<Shared>, setup: &Job) -> Self {
        Self {
            workspaces: Workspaces::new(shared.clone(), setup),
            shared,
            setup: setup.clone(),
            image: OnceCell::new(),
            prepared_layer: Rc::default(),
        }
    }

    /// A blocking function that sets up the step's caches, and lists them after the suite's mounts.
    fn mounter(&self, step: &Step) -> impl FnOnce(&Slot) -> io::Result<Vec<Bind>> + use<> {
        let mut binds = Bind::declared(&self.shared.site, &self.setup.work.container);
        for cache in self.shared.site.caches_of(&self.setup) {
            binds.push(Bind::new(cache.folder(&self.shared), cache.place.to_string()));
        }
        let first_cache = self.setup.work.container.mounts.len();
        let usage = step.inputs.caches;
        let cancel = self.shared.cancel.clone();
        move |slot| {
            for (number, cache) in binds[first_cache..].iter_mut().enumerate() {
                let own = slot.step_folder().join(format!("cache-{number}"));
                cache.source = local::cache_for_step(&cache.source, usage, &own, &cancel)?;
            }
            Ok(binds)
        }
    }

    fn command(
        &self,
        step: &Step,
        gpus: &[Gpu],
        slot: &Slot,
        view: &View,
        is_attended: bool,
    ) -> Result<Command, Fault> {
        let image = self.image.get().ok_or_else(|| Fault::internal("no image was fetched"))?;
        let launch = Launch {
            image: image.path.display().to_string(),
            prepared_layer: self.prepared_layer.borrow().clone(),
            own_layer: Some(slot.step_folder().join(LAYER)),
            binds: view.binds.clone(),
            settings: self.setup.work.container.clone(),
            is_attended,
        };
        let mut step = step.clone();
        trust_the_repository(&self.shared.site, &mut step.env);
        let stale = slot.start.stale_files(&step);
        let mut command =
            launch::command(&launch.step_words(&self.shared.site, &step, gpus, &stale));
        command.env(format!("{PASS_IN}{}", local::MARK), &slot.folder);
        for (number, (_, value)) in launch::secrets_of(&step).enumerate() {
            let name = format!("{PASS_IN}{}", launch::secret_variable(number));
            command.env(name, self.shared.secrets.reveal(value));
        }
        if is_attended && let Some(terminal) = std::env::var_os("TERM") {
            command.env("TERM", terminal);
        }
        Ok(command)
    }
}

/// A view of the slot with nothing mounted in it yet.
fn bare_view(slot: &Slot) -> io::Result<View> {
    let upper = launch::make_layer(&slot.step_folder().join(LAYER))?;
    local::remove_tree(&slot.root.join(STARTED))?;
    Ok(View { upper, binds: Bind::of_sandbox(&slot.root) })
}

#[async_trait(?Send)]
impl Sandboxes for Containers {
    async fn fetch_image(&self, _: &Destination, say: Say<'_>) -> Result<Option<Image>, Fault> {
        let name = self.setup.work.origin.image().ok_or_else(|| Fault::internal("no image"))?;
        let ready = Source::parse(&self.shared.site.folder, name).fetch(&self.shared, say).await?;
        let image = Image::new(name, &ready.version.description.id);
        self.image.get_or_init(|| ready);
        Ok(Some(image))
    }

    fn labels(&self) -> Vec<(String, String)> {
        self.image.get().map(|image| image.version.description.labels.clone()).unwrap_or_default()
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.image.get().map(|it| it.warnings.clone()).unwrap_or_default();
        if let Some(warning) = settings::warning(&self.setup.work.container) {
            warnings.push(warning);
        }
        warnings
    }

    async fn send_source(&self) -> Result<Vec<String>, Fault> {
        self.workspaces.send_source().await?;
        Ok(Vec::new())
    }

    /// Apptainer lays a layer over a file and over a folder with two programs, which mark a deleted
    /// file in different ways.
    fn surroundings(&self) -> Vec<String> {
        let is_unpacked = self.image.get().is_some_and(|image| image.path.is_dir());
        vec![format!("unpacked: {is_unpacked}")]
    }

    async fn save(&self, name: &SavedName, prepared: &Prepared) -> Result<(), Fault> {
        self.workspaces.save(name, prepared).await?;
        let layer = self.prepared_layer.borrow().clone();
        let layer = layer.ok_or_else(|| Fault::internal("`prepare` left no layer"))?;
        copy_layer(&layer, &name.folder().join(LAYER)).await
    }

    async fn start_from_saved(
        &self,
        name: &SavedName,
        prepared: &Prepared,
        start: Start,
    ) -> Result<bool, Fault> {
        let layer = name.folder().join(LAYER);
        let is_usable = layer.join("upper").is_dir()
            && self.workspaces.start_from_saved(name, prepared, start).await?;
        if is_usable {
            self.prepared_layer.replace(Some(layer));
        }
        Ok(is_usable)
    }

    fn why_slow(&self) -> Option<String> {
        self.workspaces.why_slow()
    }

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault> {
        let mounter = self.mounter(step);
        let add_mounts = move |slot: &Slot| {
            let mut view = bare_view(slot)?;
            for bind in mounter(slot)? {
                view.add(bind)?;
            }
            Ok(view)
        };
        let (borrowed, view) = self.workspaces.borrow(step, add_mounts).await?;
        let is_attended = step.role == Role::Shell;
        Ok(Box::new(InContainer {
            command: self.command(step, gpus, borrowed.slot(), &view, is_attended)?,
            borrowed,
            view,
            prepared_layer: self.prepared_layer.clone(),
        }))
    }

    async fn run_on_checkout(&self, step: &Step, gpus: &[Gpu], say: Say<'_>) -> Result<i64, Fault> {
        let (borrowed, mounts) = self.workspaces.borrow(step, self.mounter(step)).await?;
        let slot = borrowed.slot();
        let mut checkout = Checkout::open(&self.shared)?;
        let mut view = bare_view(slot).map_err(fault)?;
        shell::show_checkout(&mut checkout, &self.shared, &self.setup, slot, &mut view, say)?;
        for bind in mounts {
            view.add(bind).map_err(fault)?;
        }
        let mut step = step.clone();
        step.command = process::in_foreground(step.command);
        let mut command = self.command(&step, gpus, slot, &view, true)?;
        let status = process::attend(&mut command, &slot.folder, &self.shared).await?;
        require_started(slot)?;
        Ok(status)
    }
}

/// A layer marks deleted files with device nodes and extended attributes, which `cp` keeps.
async fn copy_layer(from: &Path, to: &Path) -> Result<(), Fault> {
    let upper = launch::make_layer(to).map_err(fault)?;
    let mut copy = Command::new("cp");
    copy.args(["-aT", "--preserve=xattr"]).arg(from.join("upper")).arg(upper);
    let output = copy.kill_on_drop(true).output().await.map_err(fault)?;
    if output.status.success() {
        return Ok(());
    }
    Err(Fault::runner(crate::text::first_line(&String::from_utf8_lossy(&output.stderr))))
}

/// Apptainer's own failures have exit statuses that a job could give too.
fn require_started(slot: &Slot) -> Result<(), Fault> {
    if slot.root.join(STARTED).exists() {
        return Ok(());
    }
    Err(Fault::runner("Apptainer could not start the container; its reason is in stderr.log"))
}

struct InContainer {
    command: Command,
    borrowed: Borrowed,
    view: View,
    prepared_layer: Rc<RefCell<Option<PathBuf>>>,
}

#[async_trait(?Send)]
impl Sandbox for InContainer {
    fn start(&self) -> Arc<Start> {
        self.borrowed.slot().start.clone()
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(ContainerFiles { slot: self.borrowed.slot().files(), view: self.view.clone() })
    }

    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        let slot = self.borrowed.slot();
        let scope = Scope::PidNamespace;
        let ended = process::run(&mut self.command, &slot.folder, scope, logs, deadline, started);
        let ended = ended.await?;
        require_started(slot)?;
        Ok(ended)
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        self.command.status().await.map(process::code_of).map_err(fault)
    }

    async fn become_start(&mut self, left: Start) -> Result<(), Fault> {
        let slot = self.borrowed.slot();
        let layer = slot.folder.join(LAYER);
        fs::rename(slot.step_folder().join(LAYER), &layer).map_err(fault)?;
        self.borrowed.become_start(left, Paths::AlwaysTheSame).await?;
        self.prepared_layer.replace(Some(layer));
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        self.borrowed.give_back().await
    }
}
