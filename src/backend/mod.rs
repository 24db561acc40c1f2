//! Where steps run: in containers, or as processes on this machine.

pub mod clean;
mod collect;
pub mod commands;
mod docker;
#[cfg(test)]
pub mod fake;
mod keep;
mod leftovers;
mod logs;
mod process;
mod script;
mod site;
mod workspace;

use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
pub use collect::{Collected, collect};
pub use docker::Engine;
pub use keep::Destination;
pub use leftovers::refuse_secrets;
pub use logs::{Follow, Logs, Stream};
pub use site::Site;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
pub use workspace::Pristine;

use crate::machine::{Gpu, Holder, ProcessId};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::secrets::Secrets;
use crate::source::{Manifest, SCRATCH_PREFIX, Snapshot};
use crate::store::{Ending, Image};
use crate::suite::{Job, Origin};

/// Between TERM and KILL. Stopping, with the evidence copied out, must fit in CI's ten seconds.
const GRACE: Duration = Duration::from_secs(3);
/// The same at a probe's timeout, when nothing presses and the profiler has a trace to write.
const PROFILER_GRACE: Duration = Duration::from_secs(10);

/// One target's way to run steps.
#[async_trait(?Send)]
pub trait Backend {
    /// Builds or pulls the target's image, if it has one. Steps that need no source can then run.
    async fn fetch_image(
        &mut self,
        log: &Destination,
        say: Say<'_>,
    ) -> Result<Option<Image>, Fault>;

    /// Puts the source where sandboxes can start from it. Returns warnings.
    async fn send_source(&self) -> Result<Vec<String>, Fault>;

    /// What a sandbox's workspace holds when it is new.
    fn pristine(&self) -> Arc<Pristine>;

    async fn sandbox(&self, step: &Step, gpus: &[Gpu]) -> Result<Box<dyn Sandbox>, Fault>;
}

/// A fresh place for one step.
#[async_trait(?Send)]
pub trait Sandbox {
    /// Runs the step to its end, or stops it at the deadline. `started` is told what holds its GPUs.
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault>;

    /// Joins the step to this terminal instead, and returns its exit status.
    async fn interact(&mut self) -> Result<i64, Fault>;

    /// A part of what the step left, as a tar with one top entry, to be read on a blocking thread.
    /// `None` if there is no such part.
    fn archive(&self, part: Part) -> Option<Box<dyn Read + Send>>;

    /// Whether the step wrote this file in a mount, where we may not remove a stale one.
    async fn wrote_in_mount(&self, _: &Path) -> Result<bool, Fault> {
        Ok(false)
    }

    /// The paths outside the workspace that hold what the step wrote, and that later steps would get.
    async fn written_elsewhere(&self) -> Result<Vec<PathBuf>, Fault>;

    /// Makes what the step left the start of the target's later sandboxes.
    async fn become_start(&mut self, workspace: Manifest) -> Result<(), Fault>;

    async fn remove(self: Box<Self>) -> Result<(), Fault>;
}

#[derive(Clone, Copy)]
pub enum Part<'a> {
    /// What the step's script wrote.
    ScriptFiles,
    Workspace,
    /// `files/` has what differs from the pristine workspace, and `names` lists what its folders hold.
    Changes,
    /// One file of the workspace.
    File(&'a Path),
    /// One of the paths that [`Sandbox::written_elsewhere`] gives.
    Elsewhere(&'a Path),
}

pub struct Ended {
    pub ending: Ending,
    pub time: Duration,
    /// Both logs were seen to their end.
    pub logs_are_whole: bool,
    pub disk_full: Option<bool>,
}

/// When a step must be stopped.
pub struct Deadline {
    pub timeout: Duration,
    pub profiled: bool,
    pub cancel: CancellationToken,
    pub hung: CancellationToken,
}

impl Deadline {
    /// Resolves to how the step will have ended, and how long it gets between TERM and KILL.
    async fn passed(&self) -> (Result<Ending, Fault>, Duration) {
        tokio::select! {
            biased;
            () = self.cancel.cancelled() => (Err(Fault::interrupted()), GRACE),
            () = self.hung.cancelled() => (Ok(Ending::HungAfterAbort), GRACE),
            () = tokio::time::sleep(self.timeout) => {
                (Ok(Ending::Timeout), if self.profiled { PROFILER_GRACE } else { GRACE })
            }
        }
    }

    /// Waits out a grace period, which a signal cuts short.
    async fn grace(&self, period: Duration) {
        let interrupted = async {
            self.cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let _ = tokio::time::timeout(period, interrupted).await;
    }
}

pub enum Progress {
    /// Worth a line in a CI log.
    Notice(String),
    /// Worth showing only until the next one.
    Status(String),
}

pub type Say<'a> = &'a dyn Fn(Progress);

/// What the back ends of one run share.
pub struct Shared {
    pub site: Site,
    pub secrets: Secrets,
    pub cancel: CancellationToken,
    pub snapshot: Arc<Snapshot>,
    /// A private folder, which is removed when the run ends.
    pub scratch: PathBuf,
    engine: OnceCell<Engine>,
}

impl Shared {
    pub fn new(
        site: Site,
        secrets: Secrets,
        cancel: CancellationToken,
        snapshot: Snapshot,
        scratch: PathBuf,
    ) -> Self {
        Self { site, secrets, cancel, snapshot: snapshot.into(), scratch, engine: OnceCell::new() }
    }

    async fn engine(&self) -> Result<Engine, Fault> {
        self.unless_interrupted(self.engine.get_or_try_init(Engine::connect)).await.cloned()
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

    /// Whether a job still runs. One that an engine will not speak of may.
    pub async fn is_alive(&self, holder: &Holder) -> bool {
        match holder {
            Holder::Process(leader) => leader.is_dead() == Some(false),
            Holder::Container(_) if Engine::is_absent() => false,
            Holder::Container(id) => {
                async { self.engine().await?.is_running(id).await }.await.unwrap_or(true)
            }
        }
    }

    /// Removes whatever this run still has in the engine.
    pub async fn sweep(&self) -> Result<(), Fault> {
        match self.engine.get() {
            Some(engine) => engine.remove_all_of(&ProcessId::current()).await,
            None => Ok(()),
        }
    }
}

/// The back end that a target's `setup` job calls for.
pub fn for_target(shared: &Rc<Shared>, setup: &Job) -> Box<dyn Backend> {
    match setup.work.origin {
        Origin::Host => Box::new(process::Processes::new(shared.clone(), setup)),
        _ => Box::new(docker::Containers::new(shared.clone(), setup.clone())),
    }
}

/// A private temporary folder, whose name lets `clean` tell whether its run is dead.
pub fn scratch_folder() -> std::io::Result<tempfile::TempDir> {
    let prefix = format!("{SCRATCH_PREFIX}{}.", ProcessId::current());
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir()
}

/// Runs slow work on a thread of its own, where it cannot delay a timeout.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work).await.map_err(Fault::internal)
}
