//! Runs one step in its sandbox, has `backend::workspace` collect its files, and adds it to the
//! job's record. `job`, `setup` and `rounds` call it. After a `prepare`, it makes the result the
//! start of the target's later steps.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::context::Context;
use super::runner::{Runner, seconds};
use super::sandbox::ReadySandbox;
use crate::backend::workspace::{self, Before, FolderLocks};
use crate::backend::{Deadline, Keeper, Logs, Sandbox, blocking};
use crate::machine::{Gpu, Holder};
use crate::outcome::Fault;
use crate::plan::Step;
use crate::store::{Ending, Role, StepRecord, WorkspaceRecord};
use crate::warning::Warning;

/// A step that has run, and whose sandbox is still there.
pub struct EndedStep {
    sandbox: Sandbox,
    pub record: StepRecord,
    /// It was still running at its time limit, or hung after an abort.
    pub is_overdue: bool,
    /// `None` if the step did not get as far as starting.
    measured: Option<Measured>,
    /// The time spent so far on anything but the command and waiting for others.
    overhead: Duration,
    pub ending: Result<Ending, Fault>,
}

/// The files that a step must write, as it found them. The locks keep others away from them until
/// they have been read again.
struct Measured {
    before: Before,
    _locks: FolderLocks,
}

impl Runner {
    /// Runs a step in a new sandbox, on GPUs that the caller holds.
    pub async fn run_whole_step(
        &self,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let ran = self.run_in_new_sandbox(step, gpus, context).await?;
        self.finish_step(ran, step, context).await
    }

    /// As [`Self::run_whole_step`], but the caller must finish the step.
    pub async fn run_in_new_sandbox(
        &self,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<EndedStep, Fault> {
        self.shared.uninterrupted()?;
        let made = ReadySandbox::new(context.sandboxes, step, gpus).await?;
        Ok(self.run_step(made, step, gpus, context).await)
    }

    /// Waits for the step's turn, runs it, and gives up the turn. The caller must finish the step.
    pub async fn run_in_its_turn(
        &self,
        step: &Step,
        context: Context<'_>,
    ) -> Result<EndedStep, Fault> {
        let (sandbox, turn) = self.take_turn(step, context).await?;
        let ran = self.run_step(sandbox, step, &turn.lease.gpus, context).await;
        drop(turn);
        Ok(ran)
    }

    /// Runs a step in its sandbox, and checks its GPUs if it hangs.
    pub async fn run_step(
        &self,
        made: ReadySandbox,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> EndedStep {
        let mut ran = self.run_unwatched(made, step, gpus, context).await;
        self.check_after(&mut ran, step, gpus, context).await;
        ran
    }

    /// As [`Self::run_step`], with no health check.
    pub(super) async fn run_unwatched(
        &self,
        made: ReadySandbox,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> EndedStep {
        let mut record = StepRecord::new(step.role);
        record.gpus = gpus.iter().map(|gpu| gpu.render.clone()).collect();
        let mut ran = EndedStep {
            sandbox: made.sandbox,
            record,
            is_overdue: false,
            measured: None,
            overhead: made.took,
            ending: Err(Fault::interrupted()),
        };
        let measured = self.shared.unless_interrupted(self.measure(&mut ran, step, context)).await;
        ran.ending = match measured {
            Ok(measured) => {
                ran.measured = Some(measured);
                self.run_command(&mut ran, step, gpus, context).await
            }
            Err(fault) => Err(fault),
        };
        ran
    }

    async fn measure(
        &self,
        ran: &mut EndedStep,
        step: &Step,
        context: Context<'_>,
    ) -> Result<Measured, Fault> {
        let start = ran.sandbox.start();
        let locks = FolderLocks::take(&self.turns.pool.locks, &start, step, context.say).await?;
        let began = Instant::now();
        let mut before = Before::default();
        if step.outputs.reads_workspace() {
            let files = ran.sandbox.files().await?;
            let step = step.clone();
            let max_size = self.limits.evidence.0;
            before = blocking(move || Before::measure(&files, &start, &step, max_size)).await??;
            tokio::time::sleep(before.pause(ran.sandbox.has_coarse_times())).await;
        }
        ran.overhead += began.elapsed();
        Ok(Measured { before, _locks: locks })
    }

    async fn run_command(
        &self,
        ran: &mut EndedStep,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let id = context.record.borrow().id.clone();
        tracing::info!("{id}: {} starts", step.role);
        let locks = &self.turns.pool.locks;
        let holder = RefCell::new(None);
        let claim = |started: Holder| {
            for gpu in gpus {
                locks.claim(gpu, &started);
            }
            holder.replace(Some(started));
        };
        let profiled = step.profiler.is_some();
        let logs = Logs::start(context.to.clone(), step.role, profiled);
        let deadline = Deadline {
            timeout: step.timeout.0,
            profiled,
            cancel: self.shared.cancel.clone(),
            hung: logs.hung.clone(),
        };
        let began = Instant::now();
        let ended = ran.sandbox.run(&logs, deadline, &claim).await;
        ran.is_overdue = match &ended {
            Ok(ended) => matches!(ended.ending, Ending::Timeout | Ending::HungAfterAbort),
            Err(_) => began.elapsed() >= step.timeout.0,
        };
        // After a fault it may still be running, and the next to want its GPUs will look.
        if let Some(holder) = holder.take()
            && ended.is_ok()
        {
            for gpu in gpus {
                locks.release(gpu, &holder);
            }
        }

        let is_cut = ended.as_ref().is_ok_and(|ended| !ended.logs_are_whole);
        for (log, written) in logs.finish().await? {
            if written.capped || is_cut {
                ran.record.partial_logs.push(log);
            }
            if written.redacted {
                let name = step.role.folder() + log.file_name();
                context.record.borrow_mut().redaction.files.push(name);
            }
        }
        let ended = ended?;
        tracing::info!("{id}: {} ended in {}", step.role, ended.ending);
        ran.overhead += began.elapsed().saturating_sub(ended.time);
        ran.record.ending = Some(ended.ending);
        ran.record.seconds = seconds(ended.time);
        ran.record.disk_full = ended.disk_full;
        Ok(ended.ending)
    }

    /// Collects the step's files however it ended, removes its sandbox, and adds it to the record.
    pub async fn finish_step(
        &self,
        mut ran: EndedStep,
        step: &Step,
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let began = Instant::now();
        let mut collected = self.collect(&mut ran, step, context).await;
        if collected.is_ok() && step.role == Role::Prepare && ran.ending == Ok(Ending::SUCCESS) {
            collected = super::prepare::keep(&mut ran.sandbox, &mut ran.record, context).await;
        }
        let removed = ran.sandbox.remove().await;
        ran.record.find_files(&context.to.folder);
        ran.record.overhead = seconds(ran.overhead + began.elapsed());

        let mut record = context.record.borrow_mut();
        if let Err(fault) = removed {
            record.warnings.push(Warning::NotTidied { error: fault.message }.to_string());
        }
        record.steps.push(ran.record);
        let ending = ran.ending?;
        collected?;
        Ok(ending)
    }

    async fn collect(
        &self,
        ran: &mut EndedStep,
        step: &Step,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let Some(measured) = ran.measured.take() else { return Ok(()) };
        let mut step = step.clone();
        // After a signal, only the trace and the artifacts are worth the little time that is left.
        if ran.ending.is_err() {
            step.outputs.changes = false;
            step.outputs.files.clear();
        }
        let files = ran.sandbox.files().await?;
        let mut differences = Default::default();
        if step.outputs.reads_workspace() {
            differences = ran.sandbox.differences().await?;
        }
        let start = ran.sandbox.start();
        let mut keeper = Keeper::new(context.to.clone(), step.role.folder());
        let collecting = blocking(move || {
            let mut collected = WorkspaceRecord::default();
            let before = &measured.before;
            let result = workspace::collect(
                &files,
                &differences,
                &start,
                before,
                &step,
                &mut keeper,
                &mut collected,
            );
            drop(measured);
            (keeper, collected, result)
        });
        let (keeper, collected, result) = collecting.await?;
        let mut record = context.record.borrow_mut();
        record.redaction.files.extend(keeper.redacted);
        record.warnings.extend(keeper.warnings);
        ran.record.workspace = collected;
        result
    }
}
