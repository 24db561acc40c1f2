//! The traits that a back end implements. `docs/contributing.md` has its contract.
//!
//! A [`Backend`] is one way of running things, such as Docker. For each target it fetches the image
//! and gives a [`Launcher`], which makes a [`Process`] for each step. A back end never decides what
//! a step's files are: it is given folders of this machine, and has the step see them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::cleaner::Cleaner;
use super::commands::{Reproduction, Transcript};
use super::script::Layout;
use super::state::State;
use super::workspace::{Bind, Start, View, Visit};
use super::{Deadline, Destination, Exam, Logs, Say, Shared, Site};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::source::Owner;
use crate::store::{Ending, Image, Runtime};
use crate::suite::Job;
use crate::warning::Warning;

#[async_trait(?Send)]
pub trait Backend {
    /// The `--runtime` that chooses it; `None` for the one that runs `host` targets.
    fn runtime(&self) -> Option<Runtime>;

    /// Whether a mount's source is a path on this machine.
    fn is_on_this_machine(&self) -> bool {
        true
    }

    /// Why it cannot run this job, which may be a target's `setup`, if it cannot.
    fn refuse(&self, job: &Job) -> Option<Refusal>;

    /// Builds or pulls the image of the target that has this `setup` job.
    async fn fetch(
        self: Rc<Self>,
        shared: Rc<Shared>,
        setup: &Job,
        log: &Destination,
        say: Say<'_>,
    ) -> Result<(Rc<dyn Launcher>, Fetched), Fault>;

    /// Commands that run the job just as we do.
    fn transcript(&self, job: &Reproduction) -> Transcript;

    /// The id of an image that is already here. A relative path starts at `folder`, the suite's.
    async fn image_id(&self, _folder: &Path, _image: &str) -> Result<Option<String>, Fault> {
        Ok(None)
    }

    async fn remove_image(&self, _folder: &Path, _image: &str) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether this is a step of this back end's that may still be running.
    async fn is_running(&self, _holder: &Holder) -> bool {
        false
    }

    /// Gives this user the files in a state's folder that a container of `image` made as another.
    async fn give_back(&self, _state: &Path, _image: &str) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what [`Process::keep_outside`] kept for this state outside the state's folder.
    async fn discard_outside(&self, _state: &Path) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what this run made outside its folders.
    async fn sweep(&self) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes what dead runs made outside their folders, and whatever else `cleaner` asks for.
    async fn clean(&self, _cleaner: &Cleaner) -> Result<(), Fault> {
        Ok(())
    }

    /// Adds its findings for `doctor`.
    async fn examine(&self, jobs: &[&Job], exam: &mut Exam);
}

impl dyn Backend {
    /// Whether it starts the image that a target names. If not, a run can have only one image.
    pub fn starts_images(&self) -> bool {
        !self.is_unconfined()
    }

    /// Whether a job runs as this user, with nothing between it and the machine.
    pub fn is_unconfined(&self) -> bool {
        matches!(self.runtime(), None | Some(Runtime::Host))
    }
}

/// A setting that a back end cannot run.
pub struct Refusal {
    /// The setting's path within the target or the job.
    pub key: Vec<String>,
    /// With its remedy.
    pub problem: String,
}

impl Refusal {
    pub fn new(key: &[&str], problem: impl Into<String>) -> Self {
        Self { key: key.iter().map(|&part| part.into()).collect(), problem: problem.into() }
    }
}

/// What is known of a target once its image is here.
#[derive(Default)]
pub struct Fetched {
    pub image: Option<Image>,
    pub labels: Vec<(String, String)>,
    /// How the target differs from what its settings ask for.
    pub warnings: Vec<Warning>,
    /// What compiles the target's code, such as the image's id. It selects the stored state.
    pub toolchain: String,
    /// Tells the engine that starts the steps from any other, if that can be done.
    pub engine: Option<String>,
    /// The variables that steps get from this process, less those that differ in every run.
    pub inherited: BTreeMap<String, String>,
    /// What else steps take from this machine that could change the result of `prepare`.
    pub surroundings: BTreeMap<String, String>,
}

/// How a step comes to see the paths that `prepare` saw.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Paths {
    /// Its folders are mounted in a container.
    InContainer,
    /// Its folders are mounted over those of the first slot, in a namespace of its own.
    InNamespace,
    /// It runs in the first slot itself, so steps take turns.
    InFirstSlot,
    /// Nothing reaches it from another step, so the paths of its own slot will do.
    #[default]
    Own,
}

/// What a launcher can do with the folders of one state.
#[derive(Clone, Default)]
pub struct Abilities {
    pub paths: Paths,
    /// Whose a step's files must be, if not this user's.
    pub owner: Option<Owner>,
    /// It can make a bind whose access is `Overlay`.
    pub has_overlays: bool,
    /// A step's files come back with their times in whole seconds.
    pub has_coarse_times: bool,
    /// Why steps cost more than they need to, with the remedy.
    pub why_slow: Option<String>,
    /// A shell sees its folders and the checkout themselves.
    pub has_live_shell: bool,
}

/// One target's way to start steps.
#[async_trait(?Send)]
pub trait Launcher {
    /// Is told the folder of the target's state, before anything else is asked.
    async fn attach(&self, state: &Path) -> Result<Abilities, Fault>;

    /// Copies what the image has in the folder `place`, if anything, into the empty folder `to`.
    async fn copy_from_image(&self, _place: &Path, _to: &Path) -> Result<(), Fault> {
        Ok(())
    }

    /// Has later steps start from what [`Process::keep_outside`] kept under this name. It returns
    /// false if that is gone.
    async fn start_from(&self, _outside: &str) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn create(self: Rc<Self>, launch: Launch) -> Result<(Box<dyn Process>, View), Fault>;
}

/// One step, and the folders that it is to see.
#[derive(Clone)]
pub struct Launch {
    pub step: Step,
    pub gpus: Vec<Gpu>,
    pub start: Arc<Start>,
    /// An empty folder for whatever else the step needs. Its processes are marked with this path.
    pub own: PathBuf,
    /// Holds `workspace` and `probegate`.
    pub root: PathBuf,
    pub paths: Paths,
    /// Where the step is to see `root`.
    pub seen_root: PathBuf,
    pub caches: Vec<Bind>,
    /// For a shell, which is joined to this process's input and output: the user's checkout.
    pub checkout: Option<Bind>,
    /// For `prepare`: the job that will most likely be next in these folders, and its GPUs.
    pub next: Option<(Step, Vec<Gpu>)>,
}

impl Launch {
    pub fn layout<'a>(&'a self, site: &Site, stale: &'a [String]) -> Layout<'a> {
        let root = self.seen_root.to_str().unwrap_or_default().trim_end_matches('/');
        Layout { root, in_container: root.is_empty(), stale, with_git: site.source.with_git }
    }
}

/// Is told what holds a step's GPUs and its files, once that is known.
pub type Started<'a> = &'a dyn Fn(Holder);

/// Visits what a step wrote outside its folders, and returns whether that is anything. It blocks.
pub type ReadOutside = Box<dyn FnOnce(Visit) -> Result<bool, Fault> + Send>;

/// One step's command. When it has ended, all that it wrote is in its folders, and is this user's.
#[async_trait(?Send)]
pub trait Process {
    /// Runs the step to its end, or stops it at the deadline.
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: Started<'_>,
    ) -> Result<Ended, Fault>;

    /// Joins the step to this process's input and output instead, and returns its exit status.
    async fn interact(&mut self, started: Started<'_>) -> Result<i64, Fault>;

    /// Brings these paths of the workspace up to date in the step's [`View`]. They lie in mounts.
    async fn refresh(&self, _paths: &[PathBuf]) -> Result<(), Fault> {
        Ok(())
    }

    fn read_outside(&self) -> ReadOutside {
        Box::new(|_| Ok(false))
    }

    /// Keeps what the step wrote outside its folders, and returns a name for that. It may put files
    /// in the state's `outside_folder`. Unless `is_lasting`, nothing else outlives the run.
    async fn keep_outside(&mut self, _state: &State, _is_lasting: bool) -> Result<String, Fault> {
        Err(Fault::internal("there is nothing to keep"))
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        Ok(())
    }
}

pub struct Ended {
    pub ending: Ending,
    pub time: Duration,
    /// Both logs were seen to their end.
    pub logs_are_whole: bool,
    pub disk_full: Option<bool>,
}
