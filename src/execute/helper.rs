//! Runs a step of probegate's own, such as a health check, for `health` and `inventory`. Such a
//! step is not part of the job's record, since no check reads its files.

use std::cell::RefCell;

use super::context::Context;
use super::runner::Runner;
use super::sandbox::ReadySandbox;
use crate::backend::Destination;
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, FileKind, JobFolder};

pub struct Helper {
    pub ending: Ending,
    /// `None` if a part of it was lost.
    pub stdout: Option<String>,
}

impl Runner {
    /// The caller must hold the GPUs.
    pub(super) async fn run_helper(
        &self,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Helper, Fault> {
        self.shared.uninterrupted()?;
        let folder = tempfile::tempdir_in(&self.shared.scratch).map_err(Fault::runner)?;
        let to = Destination {
            folder: JobFolder(folder.path().into()),
            limits: Default::default(),
            follow: None,
            ..context.to.clone()
        };
        let mut record = context.record.borrow().clone();
        record.steps.clear();
        let record = RefCell::new(record);
        let context = Context { to: &to, record: &record, ..context };

        let made = ReadySandbox::new(context.sandboxes, step, gpus).await?;
        let ran = self.run_unwatched(made, step, gpus, context).await;
        let is_overdue = ran.is_overdue;
        let ending = match self.finish_step(ran, step, context).await {
            // It could not be stopped, which is what a hung GPU does to a process.
            Err(_) if is_overdue => Ending::Timeout,
            ending => ending?,
        };
        let is_whole = record.borrow().steps.iter().all(|step| step.partial_logs.is_empty());
        let stdout =
            if is_whole { to.folder.text(FileKind::Stdout.file_name()).ok() } else { None };
        Ok(Helper { ending, stdout })
    }
}
