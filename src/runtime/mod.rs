//! Runs a job and leaves its evidence.

pub mod clean;
pub mod commands;
mod docker;
mod host;
mod job;
mod logs;
pub mod recorded;
mod sandbox;
mod script;
mod secrets;
mod setup;
pub mod source;
mod spec;
mod unpack;

use std::time::Duration;

pub use docker::Engine;
pub use secrets::Secrets;
pub use spec::Site;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;

use crate::evidence::Ending;
use crate::host::{self as machine, Owner, Pool, Selector};
use crate::outcome::Fault;
use crate::suite::{Limits, Time};

/// Between TERM and KILL. Stopping, with the evidence copied out, must fit in CI's ten seconds.
const GRACE: Duration = Duration::from_secs(3);

pub enum Progress {
    /// Worth a line in a CI log.
    Notice(String),
    /// Worth showing only until the next one.
    Status(String),
}

pub type Say<'a> = &'a dyn Fn(Progress);

/// How this runner is to be shared.
#[derive(Clone, Debug)]
pub struct Sharing {
    pub gpus: Option<Vec<Selector>>,
    /// By default, as many jobs as there are GPUs.
    pub parallel: Option<usize>,
    pub gpu_wait: Time,
}

pub struct Runtime {
    site: Site,
    limits: Limits,
    secrets: Secrets,
    cancel: CancellationToken,
    snapshot: source::Snapshot,
    scratch: tempfile::TempDir,
    engine: OnceCell<Engine>,
    pool: Pool,
    no_gpus: Option<String>,
    parallel: usize,
    /// Held while a job runs.
    slots: Semaphore,
    /// Held from when a job is readied until it has run. One more than `slots`, so that the next
    /// job's container is made while the last one runs.
    readied: Semaphore,
}

pub fn interrupted() -> Fault {
    Fault::unproved("not run to its end: the run was interrupted")
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Fault> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| Fault::runner(format!("probegate itself failed: {error}")))
}

struct Deadline<'a> {
    timeout: Duration,
    cancel: &'a CancellationToken,
}

impl Deadline<'_> {
    /// Resolves when the step must be stopped, to how it will then have ended.
    async fn passed(self) -> Result<Ending, Fault> {
        let waited = self.cancel.run_until_cancelled(tokio::time::sleep(self.timeout)).await;
        waited.map(|()| Ending::Timeout).ok_or_else(interrupted)
    }
}

impl Runtime {
    /// Packs the source and finds our GPUs. It blocks.
    pub fn new(
        site: Site,
        limits: Limits,
        secrets: Secrets,
        sharing: &Sharing,
        cancel: CancellationToken,
    ) -> Result<Self, Fault> {
        let unpacked = |error| {
            Fault::runner(format!(
                "cannot copy the source to {}: {error}",
                std::env::temp_dir().display()
            ))
        };
        let prefix = format!("{}{}.", clean::SCRATCH_PREFIX, Owner::current());
        let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
        let scratch = tempfile::Builder::new()
            .prefix(&prefix)
            .permissions(private)
            .tempdir()
            .map_err(unpacked)?;
        let snapshot =
            source::Snapshot::take(&site.source, site.with_git, scratch.path().join("source.tar"))
                .map_err(unpacked)?;
        let (gpus, no_gpus) = match machine::assign(&site.machine, sharing.gpus.as_deref()) {
            Ok(assignment) => (assignment.gpus, None),
            Err(why) => (Vec::new(), Some(why)),
        };
        let parallel = sharing.parallel.unwrap_or(gpus.len()).clamp(1, 4096);
        Ok(Self {
            pool: Pool::new(&site.machine, gpus, sharing.gpu_wait),
            engine: OnceCell::new(),
            slots: Semaphore::new(parallel),
            readied: Semaphore::new(parallel + 1),
            site,
            limits,
            secrets,
            cancel,
            snapshot,
            scratch,
            no_gpus,
            parallel,
        })
    }

    pub fn source_digest(&self) -> String {
        self.snapshot.digest.clone()
    }

    /// What jobs get as their source, since a file that is not copied cannot fail a gate.
    pub fn source_notes(&self) -> Vec<String> {
        let (root, manifest) = (&self.site.source, &self.snapshot.manifest);
        let shown: std::path::PathBuf = root.components().collect();
        let links = crate::text::list(
            source::outward_links(root, manifest).iter().map(|path| path.display()),
        );
        let links = (!links.is_empty()).then(|| format!("warning: these links lead out of the source, so jobs do not get their files: {links}"));
        [format!("source: {} file(s) from {}", manifest.len(), shown.display())]
            .into_iter()
            .chain(links)
            .collect()
    }

    async fn engine(&self) -> Result<Engine, Fault> {
        self.unless_interrupted(self.engine.get_or_try_init(Engine::connect)).await.cloned()
    }

    fn uninterrupted(&self) -> Result<(), Fault> {
        if self.cancel.is_cancelled() { Err(interrupted()) } else { Ok(()) }
    }

    async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(interrupted()))
    }

    /// Gives a passing fault a moment to pass. It fails if the run is interrupted.
    pub async fn pause_before_retry(&self) -> Result<(), Fault> {
        Deadline { timeout: Duration::from_secs(1), cancel: &self.cancel }.passed().await.map(drop)
    }

    /// Removes any container of ours that a job was not able, or not given time, to remove.
    pub async fn sweep(&self) {
        let Some(engine) = self.engine.get() else { return };
        let all = engine.labelled().await.unwrap_or_default();
        let ours = all.iter().filter(|container| container.owner == Owner::current());
        futures_util::future::join_all(ours.map(|container| engine.remove(&container.id))).await;
    }
}
