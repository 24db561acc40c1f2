//! Implements [`Sandbox`] for Docker. It starts one step's container, follows its `output`, stops
//! it at its deadline, and commits it after `prepare`. `target` makes the container.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bollard::container::AttachContainerResults;
use tokio::io::AsyncWriteExt;

use super::Docker;
use super::container::EngineContainer;
use super::engine::silent;
use super::files::ContainerFiles;
use super::output::{self, Marks};
use super::overlay::{Overlay, Volume};
use super::trailer::Trailer;
use crate::backend::deadline::{Request, Stop};
use crate::backend::workspace::{Files, Start};
use crate::backend::{Deadline, Ended, Logs, Sandbox};
use crate::machine::Holder;
use crate::outcome::Fault;
use crate::store::Ending;

/// After its command, a container still lists the changes in its workspace.
const LISTING: Duration = Duration::from_secs(300);
/// The status of a shell that was killed, and so wrote no mark.
const KILLED: i64 = 137;

/// How each step of a target gets its workspace.
#[derive(Clone)]
pub enum Workspace {
    /// The source is uploaded to each container.
    Upload { in_volume: bool },
    /// The image holds what `prepare` left, which the engine copies into a new volume.
    InImage,
    /// The volume has a saved result of `prepare`. That and the source are copied to each container.
    Saved(Volume),
    /// An overlay of `layers`, which go from the top down. `unchanged` shows them all as one.
    Overlay { layers: Vec<Volume>, unchanged: Volume },
}

impl Default for Workspace {
    fn default() -> Self {
        Self::Upload { in_volume: false }
    }
}

/// What a target's containers start from. `prepare` replaces it.
#[derive(Clone, Default)]
pub struct Base {
    /// An id.
    pub image: String,
    pub workspace: Workspace,
    pub start: Arc<Start>,
    /// The folders above mounts and caches that the image lacks.
    pub missing_folders: BTreeSet<PathBuf>,
    /// The paths of the source that a saved result of `prepare` replaces.
    pub replaced: Vec<PathBuf>,
}

pub struct InContainer {
    pub docker: Rc<Docker>,
    pub container: EngineContainer,
    pub start: Arc<Start>,
    pub workspace: Option<Overlay>,
    /// In place of an overlay, a volume that was filled for this step.
    pub own_workspace: Option<Volume>,
    pub caches: Vec<Overlay>,
    /// What the step reads from stdin as it starts.
    pub variables: Option<String>,
    pub trailer: Arc<Trailer>,
    pub later_steps: Rc<RefCell<Base>>,
}

fn connection_lost() -> Fault {
    Fault::runner("the engine's connection was cut while the job ran, so its log is not whole")
}

/// Whether a container that ended in this way must have written its end marks.
fn should_have_marks(ending: Ending) -> bool {
    matches!(ending, Ending::Code(code) if code != KILLED) && !ending.is_failure_to_start()
}

impl InContainer {
    /// Waits for the output to close and for the exit status. Each must soon follow the other.
    async fn output_and_status(
        &self,
        pump: impl Future<Output = Result<(), Fault>>,
    ) -> Result<i64, Fault> {
        let patience = self.container.engine.patience;
        let mut pump = std::pin::pin!(pump);
        let mut status = std::pin::pin!(self.container.wait());
        tokio::select! {
            status = &mut status => {
                let status = status?;
                let pumped = tokio::time::timeout(patience, pump).await;
                pumped.map_err(|_| silent("pass on the job's output", patience))??;
                Ok(status)
            }
            pumped = &mut pump => {
                pumped?;
                tokio::time::timeout(patience, status).await.map_err(|_| connection_lost())?
            }
        }
    }

    /// Makes each request, and then sends KILL. `ended` resolves when the container has stopped.
    async fn stop(
        &self,
        mut ended: impl Future + Unpin,
        deadline: &Deadline,
        requests: &[Request],
    ) -> Result<(), Fault> {
        // Sending a signal fails if the container has just ended, so only `ended` is believed.
        for request in requests {
            let signal = async {
                let _ = self.container.signal(request.signal).await;
                std::future::pending::<()>().await
            };
            tokio::select! {
                _ = &mut ended => return Ok(()),
                _ = signal => {}
                () = deadline.grace(request.grace) => {}
            }
        }
        let kill = async {
            let _ = self.container.kill().await;
            std::future::pending::<()>().await
        };
        tokio::select! {
            _ = &mut ended => Ok(()),
            _ = kill => Ok(()),
            () = deadline.grace(self.container.engine.patience) => Err(Fault::runner(
                "the job was not seen to stop after KILL: the engine is silent, or the GPU is hung; run `probegate doctor`",
            )),
        }
    }

    /// Starts the container, and gives it its variables.
    async fn begin(&self) -> Result<AttachContainerResults, Fault> {
        let mut attached = self.container.start(self.variables.is_some()).await?;
        if let Some(variables) = &self.variables {
            let send = async {
                attached.input.write_all(variables.as_bytes()).await?;
                attached.input.flush().await
            };
            let sent = self.container.engine.answer("take the job's variables", send).await?;
            sent.map_err(|_| connection_lost())?;
        }
        Ok(attached)
    }

    /// Runs the container to its end or its deadline. `marks` is filled in as its output comes.
    async fn follow(&self, logs: &Logs, deadline: Deadline, marks: &Marks) -> Result<Ended, Fault> {
        let attached = deadline.cancel.run_until_cancelled(self.begin()).await;
        let mut attached = attached.ok_or_else(Fault::interrupted)??;
        let began = Instant::now();
        let mut ended =
            std::pin::pin!(self.output_and_status(output::pump(&mut attached, logs, marks)));
        let overdue = async {
            match marks.both.run_until_cancelled(deadline.passed()).await {
                Some(passed) => passed,
                None => {
                    deadline.grace(LISTING).await;
                    Stop { ending: Err(silent("end the container", LISTING)), requests: Vec::new() }
                }
            }
        };
        let ending = tokio::select! {
            status = &mut ended => {
                let ending = self.container.ending(status?).await?;
                if marks.when.get().is_none() && should_have_marks(ending) {
                    return Err(connection_lost());
                }
                ending
            }
            stop = overdue => {
                let seen_to_stop = self.stop(&mut ended, &deadline, &stop.requests).await;
                let ending = stop.ending?;
                seen_to_stop?;
                ending
            }
        };
        let time = marks.when.get().unwrap_or_else(Instant::now) - began;
        Ok(Ended { ending, time, logs_are_whole: marks.when.get().is_some(), disk_full: None })
    }
}

#[async_trait(?Send)]
impl Sandbox for InContainer {
    fn start(&self) -> Arc<Start> {
        self.start.clone()
    }

    fn files(&self) -> Box<dyn Files> {
        Box::new(ContainerFiles {
            container: self.container.clone(),
            trailer: self.trailer.clone(),
            has_overlay: self.workspace.is_some(),
        })
    }

    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        started(Holder::Container(self.container.id.clone()));
        let marks = Marks::default();
        let ended = self.follow(logs, deadline, &marks).await;
        self.trailer = Trailer::parse(&marks.trailer.take()).into();
        let readable = self.container.wait_until_readable().await;
        if self.trailer.lacked_source {
            return Err(Fault::runner(
                "the source did not arrive in the container, though the engine took it; run `probegate doctor`",
            ));
        }
        let ended = ended?;
        readable?;
        Ok(Ended { disk_full: self.trailer.disk_full, ..ended })
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        self.container.shell(super::spec::Stdin::Terminal).await
    }

    async fn become_start(&mut self, left: Start) -> Result<(), Fault> {
        // The engine goes on with a commit that we stop waiting for, so only success counts down.
        self.docker.commits.update(|count| count + 1);
        let image = self.container.commit().await?;
        self.docker.commits.update(|count| count - 1);

        let before = self.later_steps.borrow().workspace.clone();
        let workspace = match (before, &mut self.workspace) {
            (Workspace::Overlay { mut layers, .. }, Some(overlay)) => {
                overlay.is_kept = true;
                layers.insert(0, overlay.upper.clone());
                let unchanged = Volume::stack(&self.container.engine, &layers).await?;
                Workspace::Overlay { layers, unchanged }
            }
            _ => Workspace::InImage,
        };
        let base = Base { image, workspace, start: left.into(), ..Base::default() };
        self.later_steps.replace(base);
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        self.container.remove().await?;
        if let Some(volume) = &self.own_workspace {
            volume.remove(&self.container.engine).await?;
        }
        for overlay in self.workspace.iter().chain(&self.caches) {
            overlay.remove(&self.container.engine).await?;
        }
        Ok(())
    }
}
