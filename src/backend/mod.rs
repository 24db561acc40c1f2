//! Runs steps. `execute` asks a back end for a sandbox, runs a step in it, and reads its files.
//!
//! `seam` has the traits, each back end implements them in a folder of its own, and [`Backends`]
//! lists them. The rest is common to all: the contract's rules for files (`workspace`), sandboxes
//! in folders of this machine (`local`), logs, the scripts that start a step, and clean-up.

mod apptainer;
mod checkout;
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
mod progress;
pub mod saved;
pub mod scratch;
mod script;
mod seam;
mod shared;
mod site;
pub mod workspace;

use std::rc::Rc;

pub use deadline::Deadline;
pub use destination::{Destination, Follow};
pub use exam::{Exam, Health, Item};
pub use flags::{build_flags, container_flags};
pub use keep::Keeper;
pub use local::inventory_path;
pub use logs::{Logs, Stream};
pub use progress::{Progress, Say};
pub use script::plain as plain_command;
pub use seam::{Backend, Ended, Refusal, Reproduction, Sandbox, Sandboxes};
pub use shared::{Shared, blocking};
pub use site::Site;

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
        let found = self.all.iter().find(|backend| backend.runtime() == wanted);
        found.expect("every runtime has a back end").clone()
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
