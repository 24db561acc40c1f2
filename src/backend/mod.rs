//! Where steps run. `execute` asks a back end for a sandbox, runs a step in it, and reads its files.
//!
//! `seam` has the traits, and each back end implements them in a folder of its own. The rest is
//! common to all: the contract's rules for files (`workspace`), sandboxes in folders of this machine
//! (`local`), logs, the scripts that start a step, and clean-up.

mod apptainer;
mod checkout;
pub mod clean;
pub mod commands;
mod deadline;
mod docker;
mod exam;
#[cfg(test)]
pub mod fake;
mod flags;
mod host;
mod keep;
mod local;
mod logs;
pub mod saved;
pub mod scratch;
mod script;
mod seam;
mod site;
pub mod workspace;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

pub use deadline::Deadline;
use exam::examine_devices;
pub use exam::{Exam, Health, Item};
pub use flags::{build_flags, container_flags};
pub use keep::{Destination, Keeper};
pub use local::inventory_path;
pub use logs::{Follow, Logs, Stream};
pub use script::plain as plain_command;
pub use seam::{Backend, Ended, Refusal, Reproduction, Sandbox, Sandboxes};
pub use site::Site;
use tokio_util::sync::CancellationToken;

use crate::machine::Holder;
use crate::outcome::Fault;
use crate::secrets::Secrets;
use crate::source::Snapshot;
use crate::store::Runtime;
use crate::suite::{CachePlace, EnvValue, Job, Map, WORKSPACE};

/// A ROCm PyTorch image unpacks to tens of gigabytes.
const IMAGE_GIB: u64 = 100;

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
        let wanted = job.work.origin.has_image().then_some(self.runtime);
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

/// An image's home folder is not known before it runs.
fn refuse_cache_in_container(place: &CachePlace) -> Option<&'static str> {
    matches!(place, CachePlace::Home(_))
        .then_some("in a container, write a cache's place in full, such as /root/.cache/pip")
}

/// git refuses another user's repository, as a container's copy is once a job changes its user.
fn trust_the_repository(site: &Site, env: &mut Map<EnvValue>) {
    if !site.source.with_git {
        return;
    }
    let settings = [
        ("GIT_CONFIG_COUNT", "1"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("GIT_CONFIG_VALUE_0", WORKSPACE),
    ];
    for (name, value) in settings {
        env.entry(name.into()).or_insert(EnvValue::Text(value.into()));
    }
}

pub enum Progress {
    /// Worth a line in a CI log.
    Notice(String),
    /// Worth showing only until the next one.
    Status(String),
}

pub type Say<'a> = &'a dyn Fn(Progress);

/// What all the targets of one run share.
pub struct Shared {
    pub site: Site,
    pub secrets: Secrets,
    pub cancel: CancellationToken,
    pub snapshot: Arc<Snapshot>,
    /// A private folder, which is removed when the run ends.
    pub scratch: PathBuf,
    pub backends: Backends,
}

impl Shared {
    /// The sandboxes of the target that has this `setup` job.
    pub fn sandboxes(self: &Rc<Self>, setup: &Job) -> Box<dyn Sandboxes> {
        self.backends.of(setup).sandboxes(self.clone(), setup)
    }

    pub fn uninterrupted(&self) -> Result<(), Fault> {
        if self.cancel.is_cancelled() { Err(Fault::interrupted()) } else { Ok(()) }
    }

    pub async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Fault::interrupted()))
    }
}

/// Runs slow work on a thread of its own, where it cannot delay a timeout.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::internal)
}
