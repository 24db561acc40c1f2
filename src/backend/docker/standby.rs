//! Starts the first job's container while `prepare` runs, since that takes as long as a small test.
//!
//! It runs nothing until it is told to. The job gets it only if a new container would be the same:
//! with the same image and settings, and with the same folders behind its mounts.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::models::ContainerCreateBody;
use futures_util::StreamExt;
use rustix::fs::{Mode, OFlags};

use super::container::{EngineContainer, settings_of};
use super::engine::Engine;
use super::spec::{Spec, Stdin};
use crate::outcome::Fault;

/// It says that it is ready with an empty line. If we die first, its input ends and so does it.
const WAIT: [&str; 4] = ["sh", "-c", r#"echo >&2; read -r _PG_GO && exec "$@""#, "probegate"];
/// What to write on its input to let it go on.
pub const GO: &str = "\n";

pub struct Standby {
    pub container: EngineContainer,
    pub attached: AttachContainerResults,
    settings: ContainerCreateBody,
    /// Each is held open, so that nothing in its place can get its inode.
    folders: Vec<(PathBuf, File)>,
}

impl Standby {
    /// `folders` are those of this machine that its mounts come from, or lie on. `fill` is given the
    /// container before it starts.
    pub async fn start(
        engine: &Engine,
        mut spec: Spec,
        folders: Vec<PathBuf>,
        fill: impl AsyncFnOnce(&EngineContainer) -> Result<(), Fault>,
    ) -> Result<Self, Fault> {
        let hold = |path: PathBuf| {
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            rustix::fs::open(&path, flags, Mode::empty()).map(|it| (path, it.into()))
        };
        let folders =
            folders.into_iter().map(hold).collect::<Result<_, _>>().map_err(Fault::runner)?;
        let settings = settings_of(engine, &spec);
        spec.command.splice(..0, WAIT.map(String::from));
        spec.stdin = Stdin::Pipe;
        let container = EngineContainer::create(engine, &spec).await?;
        fill(&container).await?;
        let mut attached = container.start(true).await?;
        // Its loader may complain of a library that `prepare` has yet to build.
        let said = engine.answer("start the container", attached.output.next()).await?;
        if !matches!(said, Some(Ok(LogOutput::StdErr { message })) if message == "\n") {
            return Err(Fault::runner("it did not start quietly"));
        }
        Ok(Self { container, attached, settings, folders })
    }

    pub async fn will_do_for(&self, spec: &Spec) -> bool {
        let engine = &self.container.engine;
        let is_there = |(path, held): &(PathBuf, File)| match (path.metadata(), held.metadata()) {
            (Ok(now), Ok(then)) => (now.dev(), now.ino()) == (then.dev(), then.ino()),
            _ => false,
        };
        self.settings == settings_of(engine, spec)
            && self.folders.iter().all(is_there)
            && engine.is_running(&self.container.id).await.unwrap_or(false)
    }
}
