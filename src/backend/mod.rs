//! Runs steps. `execute` opens a target's [`Sandboxes`], runs each step in a fresh [`Sandbox`], and
//! reads its files.
//!
//! A step's files are a folder of this machine (`workspace`), which lies in the target's stored
//! `state`. A back end only fetches an image and starts a command that sees those folders. `seam`
//! has its traits, each back end implements them in a folder of its own, and [`Backends`] lists them.

mod apptainer;
pub mod clean;
mod cleaner;
pub mod commands;
mod container_rules;
mod deadline;
mod destination;
mod docker;
mod exam;
#[cfg(test)]
pub mod fake;
mod flags;
mod host;
mod keep;
mod local;
mod logs;
mod names;
mod prepare;
mod progress;
mod recall;
mod sandbox;
mod sandboxes;
pub mod scratch;
mod script;
mod seam;
mod shared;
mod shell;
mod site;
pub mod state;
pub mod workspace;

use std::path::Path;
use std::rc::Rc;

pub use commands::{Reader, Reproduction, Transcript};
pub use deadline::Deadline;
pub use destination::{Destination, Follow};
pub use exam::{Exam, Health, Item};
pub use flags::build_flags;
pub use keep::Keeper;
pub use logs::{Logs, Stream};
pub use progress::{Progress, Say};
pub use sandbox::Sandbox;
pub use sandboxes::Sandboxes;
use seam::{Abilities, Ended, Fetched, Launch, Launcher, Paths, Process, ReadOutside, Started};
pub use seam::{Backend, Refusal};
pub use shared::{Shared, blocking};
pub use site::{Site, SuiteIdentity};
pub use state::inventory_path;

use crate::machine::Holder;
use crate::outcome::Fault;
use crate::store::Runtime;
use crate::suite::Job;

/// Every back end. None does anything until it is asked to.
#[derive(Clone)]
pub struct Backends {
    all: Vec<Rc<dyn Backend>>,
    /// The one that runs the targets that have an image.
    runtime: Runtime,
}

impl Backends {
    pub fn new(runtime: Runtime) -> Self {
        let all: Vec<Rc<dyn Backend>> = vec![
            Rc::new(host::Host::ForHostTargets),
            Rc::new(host::Host::AsTheImage),
            Rc::new(docker::Docker::default()),
            Rc::new(apptainer::Apptainer),
        ];
        Self { all, runtime }
    }

    pub fn all(&self) -> &[Rc<dyn Backend>] {
        &self.all
    }

    /// Leaves only the back ends that could run a job.
    pub fn without_other_runtimes(mut self) -> Self {
        self.all.retain(|backend| backend.runtime().is_none_or(|own| own == self.runtime));
        self
    }

    /// The back end that runs this job.
    pub fn of(&self, job: &Job) -> Rc<dyn Backend> {
        let wanted = if job.work.origin.has_image() { Some(self.runtime) } else { None };
        self.with_runtime(wanted).expect("every runtime has a back end")
    }

    fn with_runtime(&self, runtime: Option<Runtime>) -> Option<Rc<dyn Backend>> {
        self.all.iter().find(|backend| backend.runtime() == runtime).cloned()
    }

    /// Gives this user the files that unfinished steps made as another in a state's folder.
    async fn give_back(&self, state: &Path, about: &state::lane::About) -> Result<(), Fault> {
        match (self.with_runtime(about.runtime), &about.image) {
            (Some(backend), Some(image)) => backend.give_back(state, image).await,
            _ => Ok(()),
        }
    }

    /// Whether a step still runs.
    pub async fn is_alive(&self, holder: &Holder) -> bool {
        if let Holder::Process(leader) = holder {
            return leader.is_dead() == Some(false);
        }
        for backend in &self.all {
            if backend.is_running(holder).await {
                return true;
            }
        }
        false
    }

    /// Removes what this run made in any of them.
    pub async fn sweep(&self) -> Result<(), Fault> {
        let sweeps = self.all.iter().map(|backend| backend.sweep());
        futures_util::future::join_all(sweeps).await.into_iter().collect()
    }
}
