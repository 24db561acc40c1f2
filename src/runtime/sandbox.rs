//! Where one step runs: a fresh container, or a private folder on this machine.

use std::io::Read;

use super::docker::Container;
use super::host::Workdir;
use super::logs::Log;
use super::script::Step;
use super::source::Payload;
use super::spec::Spec;
use super::{Deadline, Runtime, blocking};
use crate::evidence::{Ending, Folder, Record, STDERR, STDOUT};
use crate::host::Gpu;
use crate::outcome::Fault;

pub enum Sandbox {
    Docker(Container),
    Host(Box<Workdir>),
}

impl Sandbox {
    /// Makes a place for `step` of the record's work, in its image, and copies the source in.
    pub async fn create(
        runtime: &Runtime,
        record: &Record,
        step: Step,
        gpus: &[Gpu],
    ) -> Result<Self, Fault> {
        runtime.uninterrupted()?;
        let work = &record.work;
        let canary =
            if let Step::Canary(index) = step { work.canaries.get_index(index) } else { None };
        let source = (!matches!(step, Step::Inspect { .. })).then_some(&runtime.snapshot);
        let payload = Payload::new(source, canary.map(|(path, text)| (&*path.0, &**text)))
            .map_err(Fault::runner)?;
        let Some(image) = &record.image else {
            let workdir = Workdir::create(
                runtime.scratch.path(),
                work,
                step,
                gpus,
                payload,
                &runtime.secrets,
            );
            return Ok(Self::Host(Box::new(workdir.await?)));
        };
        let spec = Spec::new(&runtime.site, work, step, &image.id, gpus);
        let engine = runtime.engine().await?;
        let container = Container::create(
            &engine,
            &spec,
            &runtime.secrets,
            work.timeout.0,
            step == Step::Shell,
        )
        .await?;
        match runtime.unless_interrupted(container.upload(payload)).await {
            Ok(()) => Ok(Self::Docker(container)),
            Err(fault) => {
                let _ = container.remove().await;
                Err(fault)
            }
        }
    }

    /// Runs the step, with its logs in the job's folder under `prefix`.
    pub async fn run(
        &mut self,
        runtime: &Runtime,
        record: &mut Record,
        folder: &Folder,
        prefix: &str,
    ) -> Result<Ending, Fault> {
        runtime.uninterrupted()?;
        let names = [STDOUT, STDERR].map(|name| format!("{prefix}{name}"));
        let log = |name| Log::create(folder.join(name), runtime.limits.log.0, &runtime.secrets);
        let mut logs = [log(&names[0])?, log(&names[1])?];
        let deadline = Deadline { timeout: record.work.timeout.0, cancel: &runtime.cancel };
        let ending = match self {
            Self::Docker(container) => container.run(&mut logs, deadline).await,
            Self::Host(workdir) => workdir.run(&mut logs, deadline).await,
        };
        for (log, name) in logs.into_iter().zip(names) {
            if log.finish()? {
                record.capped.push(name);
            }
        }
        ending
    }

    pub async fn shell(&mut self) -> Result<i64, Fault> {
        match self {
            Self::Docker(container) => container.shell().await,
            Self::Host(workdir) => workdir.shell().await,
        }
    }

    /// Gives `folder`, as a tar, to `read` on a blocking thread.
    pub async fn fetch<T: Send + 'static>(
        &self,
        folder: &str,
        read: impl FnOnce(Box<dyn Read + Send>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let tar = match self {
            Self::Docker(container) => container.download(folder),
            Self::Host(workdir) => workdir.download(folder)?,
        };
        blocking(move || read(tar)).await?
    }

    pub async fn remove(self, record: &mut Record) {
        let removed = match self {
            Self::Docker(container) => container.remove().await,
            Self::Host(workdir) => blocking(move || drop(workdir)).await,
        };
        record
            .warnings
            .extend(removed.err().map(|fault| format!("{fault}; run `probegate clean`")));
    }
}
