//! Starts each step of a target in an Apptainer container, and keeps the layer that `prepare` leaves.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use async_trait::async_trait;
use tokio::process::Command;

use super::image::{self, ReadyImage};
use super::launch::{self, Exec, PASS_IN, STARTED};
use crate::backend::container_rules::trust_the_repository;
use crate::backend::local::process::{self, Scope};
use crate::backend::local::{self, fault};
use crate::backend::state::State;
use crate::backend::workspace::files::read_folder;
use crate::backend::workspace::{Bind, View};
use crate::backend::{
    Abilities, Deadline, Ended, Launch, Launcher, Logs, Paths, Process, ReadOutside, Shared,
    Started,
};
use crate::outcome::Fault;
use crate::suite::{Container, Job};

/// In a step's own folder.
const LAYER: &str = "layer";
const COPY_OUT: &str = r#"[ ! -d "$0" ] || cp -a "$0/." /probegate-copy"#;

pub struct Containers {
    shared: Rc<Shared>,
    settings: Container,
    image: ReadyImage,
    prepared_layer: RefCell<Option<PathBuf>>,
}

impl Containers {
    pub fn new(shared: Rc<Shared>, setup: &Job, image: ReadyImage) -> Self {
        let settings = setup.work.container.clone();
        Self { shared, settings, image, prepared_layer: RefCell::default() }
    }

    fn view(&self, launch: &Launch) -> io::Result<View> {
        let upper = launch::make_layer(&launch.own.join(LAYER))?;
        let mut view = View::of_container(&launch.root, upper);
        let declared = launch::declared_binds(&self.shared.site, &self.settings);
        for bind in declared.iter().chain(&launch.caches).chain(&launch.checkout) {
            // Docker makes a missing source too.
            if !bind.source.exists() {
                fs::create_dir_all(&bind.source)?;
            }
            // Apptainer 1.4 makes nothing to mount on within another bind.
            let point = view.find_folder(&bind.place)?;
            if !point.starts_with(&view.rest) && !point.exists() {
                fs::create_dir_all(point.parent().unwrap_or(&point))?;
                if bind.source.is_dir() {
                    fs::create_dir(&point)?
                } else {
                    drop(File::create_new(&point)?)
                }
            }
            view.add(bind.clone())?;
        }
        Ok(view)
    }

    fn command(&self, launch: &Launch, view: &View) -> io::Result<Command> {
        let is_attended = launch.checkout.is_some();
        let hosts = launch.own.join("hosts");
        fs::write(&hosts, launch::hosts())?;
        let mut binds = view.binds.clone();
        launch::bind_hosts(&mut binds, hosts);
        let exec = Exec {
            image: self.image.path.display().to_string(),
            prepared_layer: self.prepared_layer.borrow().clone(),
            own_layer: Some(launch.own.join(LAYER)),
            binds,
            settings: self.settings.clone(),
            is_attended,
        };
        let mut step = launch.step.clone();
        trust_the_repository(&self.shared.site, &mut step.env);
        if is_attended {
            process::in_foreground(&mut step);
        }
        let stale = launch.start.stale_files(&step);
        let mut command =
            launch::command(&exec.step_words(&self.shared.site, &step, &launch.gpus, &stale));
        command.env(format!("{PASS_IN}{}", local::MARK), &launch.own);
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

#[async_trait(?Send)]
impl Launcher for Containers {
    async fn attach(&self, _: &Path) -> Result<Abilities, Fault> {
        Ok(Abilities { paths: Paths::InContainer, has_live_shell: true, ..Abilities::default() })
    }

    async fn copy_from_image(&self, place: &Path, to: &Path) -> Result<(), Fault> {
        let binds = vec![Bind::new(to, "/probegate-copy")];
        let script = [COPY_OUT, &place.to_string_lossy()];
        image::run_script(&self.image.path, &self.shared, binds, &script).await
    }

    async fn start_from(&self, layer: &str) -> Result<bool, Fault> {
        let is_there = Path::new(layer).join("upper").is_dir();
        self.prepared_layer.replace(Some(layer.into()).filter(|_| is_there));
        Ok(is_there)
    }

    async fn create(self: Rc<Self>, launch: Launch) -> Result<(Box<dyn Process>, View), Fault> {
        let view = self.view(&launch).map_err(fault)?;
        let process = InContainer {
            command: self.command(&launch, &view).map_err(fault)?,
            shared: self.shared.clone(),
            own: launch.own,
            root: launch.root,
        };
        Ok((Box::new(process), view))
    }
}

struct InContainer {
    command: Command,
    shared: Rc<Shared>,
    own: PathBuf,
    root: PathBuf,
}

impl InContainer {
    /// Apptainer's own failures have exit statuses that a job could give too.
    fn require_started(&self) -> Result<(), Fault> {
        if self.root.join(STARTED).exists() {
            return Ok(());
        }
        Err(Fault::runner("Apptainer could not start the container; its reason is in stderr.log"))
    }
}

#[async_trait(?Send)]
impl Process for InContainer {
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: Started<'_>,
    ) -> Result<Ended, Fault> {
        let scope = Scope::PidNamespace;
        let ended =
            process::run(&mut self.command, &self.own, scope, logs, deadline, started).await?;
        self.require_started().map(|()| ended)
    }

    async fn interact(&mut self, started: Started<'_>) -> Result<i64, Fault> {
        let status =
            process::attend(&mut self.command, &self.own, &self.shared.cancel, started).await?;
        self.require_started().map(|()| status)
    }

    /// Keeping a layer costs nothing, so it is kept whatever it holds.
    fn read_outside(&self) -> ReadOutside {
        let upper = self.own.join(LAYER).join("upper");
        Box::new(move |visit| read_folder(&upper, visit).map(|()| true))
    }

    async fn keep_outside(&mut self, state: &State, _: bool) -> Result<String, Fault> {
        let folder = state.outside_folder();
        fs::create_dir_all(folder.parent().unwrap_or(&folder)).map_err(fault)?;
        fs::rename(self.own.join(LAYER), &folder).map_err(fault)?;
        Ok(folder.display().to_string())
    }
}
