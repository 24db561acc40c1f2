//! One step in one container, from its start to its stop.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::container::Container;
use super::engine::silent;
use super::output::{self, Marks};
use super::overlay::{CHANGES, Overlay};
use super::spec::{OUT, WORKSPACE};
use super::start::Start;
use crate::backend::{Deadline, Ended, Logs, Part, Sandbox};
use crate::machine::Holder;
use crate::outcome::Fault;
use crate::source::Manifest;
use crate::store::Ending;

/// After its command, a container still lists the names in its workspace.
const LISTING: Duration = Duration::from_secs(300);
/// The status of a shell that was killed, and so wrote no mark.
const KILLED: i64 = 137;

type Stamp = Option<(i64, Option<String>)>;

pub struct InContainer {
    pub container: Container,
    pub overlay: Option<Overlay>,
    pub start: Rc<RefCell<Start>>,
    /// How the files that the step must write looked before it, if any could lie in a mount.
    pub stamps: HashMap<PathBuf, Stamp>,
}

pub fn in_workspace(path: &Path) -> String {
    format!("{WORKSPACE}/{}", path.display())
}

fn cut() -> Fault {
    Fault::runner("the engine's connection was cut while the job ran, so its log is not whole")
}

impl InContainer {
    /// Waits for the output to close and for the exit status. Each must soon follow the other.
    async fn output_and_status(
        &self,
        pump: impl Future<Output = Result<(), Fault>>,
    ) -> Result<i64, Fault> {
        let patience = self.container.engine.patience;
        let (mut pump, mut status) = (std::pin::pin!(pump), std::pin::pin!(self.container.wait()));
        tokio::select! {
            status = &mut status => {
                let status = status?;
                let pumped = tokio::time::timeout(patience, pump).await;
                pumped.map_err(|_| silent("pass on the job's output", patience))?.map(|()| status)
            }
            pumped = &mut pump => {
                pumped?;
                tokio::time::timeout(patience, status).await.map_err(|_| cut())?
            }
        }
    }

    /// TERM, and then KILL. `ended` resolves when the container has stopped.
    async fn stop(
        &self,
        mut ended: impl Future + Unpin,
        deadline: &Deadline,
        grace: Duration,
    ) -> Result<(), Fault> {
        // Either request fails if the container has just ended, which is as good.
        let terminate =
            async { (self.container.terminate().await, std::future::pending::<()>().await) };
        tokio::select! {
            _ = &mut ended => return Ok(()),
            _ = terminate => {}
            () = deadline.grace(grace) => {}
        }
        let kill = async { (self.container.kill().await, std::future::pending::<()>().await) };
        tokio::select! {
            _ = &mut ended => Ok(()),
            _ = kill => Ok(()),
            () = deadline.grace(self.container.engine.patience) => Err(Fault::runner(
                "the job was not seen to stop after KILL: the engine is silent, or the GPU is hung; run `probegate doctor`",
            )),
        }
    }
}

#[async_trait(?Send)]
impl Sandbox for InContainer {
    async fn run(
        &mut self,
        logs: &Logs,
        deadline: Deadline,
        started: &dyn Fn(Holder),
    ) -> Result<Ended, Fault> {
        started(Holder::Container(self.container.id.clone()));
        let attached = deadline.cancel.run_until_cancelled(self.container.start(false)).await;
        let mut attached = attached.ok_or_else(Fault::interrupted)??;
        let (began, marks) = (Instant::now(), Marks::default());
        let mut ended =
            std::pin::pin!(self.output_and_status(output::pump(&mut attached, logs, &marks)));
        let overdue = async {
            match marks.both.run_until_cancelled(deadline.passed()).await {
                Some(passed) => passed,
                None => {
                    deadline.grace(LISTING).await;
                    (Err(silent("end the container", LISTING)), Duration::ZERO)
                }
            }
        };
        let ending = tokio::select! {
            status = &mut ended => match self.container.ending(status?).await? {
                Ending::Code(code) if marks.when.get().is_none() && code != KILLED && !Ending::Code(code).is_failure_to_start() => {
                    return Err(cut());
                }
                ending => ending,
            },
            (stopped, grace) = overdue => {
                let seen_to_stop = self.stop(&mut ended, &deadline, grace).await;
                stopped.and_then(|ending| seen_to_stop.map(|()| ending))?
            }
        };
        let time = marks.when.get().unwrap_or_else(Instant::now) - began;
        Ok(Ended {
            ending,
            time,
            logs_are_whole: marks.when.get().is_some(),
            disk_full: marks.disk_full.get(),
        })
    }

    async fn interact(&mut self) -> Result<i64, Fault> {
        self.container.shell().await
    }

    fn archive(&self, part: Part) -> Option<Box<dyn Read + Send>> {
        Some(self.container.download(&match part {
            Part::ScriptFiles => OUT.into(),
            Part::Workspace => format!("{WORKSPACE}/"),
            Part::Changes => self.overlay.as_ref().map(|_| CHANGES.to_owned())?,
            Part::File(path) => in_workspace(path),
            Part::Elsewhere(path) => path.display().to_string(),
        }))
    }

    async fn wrote_in_mount(&self, path: &Path) -> Result<bool, Fault> {
        let Some(before) = self.stamps.get(path) else { return Ok(false) };
        let after = self.container.stamp(&in_workspace(path)).await?;
        Ok(after.is_some() && after != *before)
    }

    async fn written_elsewhere(&self) -> Result<Vec<PathBuf>, Fault> {
        self.container.written().await
    }

    async fn become_start(&mut self, workspace: Manifest) -> Result<(), Fault> {
        let image = self.container.commit().await?;
        let mut start = self.start.borrow_mut();
        (start.image, start.pristine) = (image, start.pristine.with_files(workspace).into());
        match &mut self.overlay {
            Some(overlay) => {
                overlay.is_kept = true;
                start.layers.insert(0, overlay.upper.clone());
            }
            None => start.has_workspace = true,
        }
        Ok(())
    }

    async fn remove(self: Box<Self>) -> Result<(), Fault> {
        self.container.remove().await?;
        match &self.overlay {
            Some(overlay) => overlay.remove(&self.container.engine).await,
            None => Ok(()),
        }
    }
}
