//! Readies a target: its image and source, what it holds, and the control of `exit`.

use std::cell::RefCell;
use std::time::Instant;

use futures_util::future::join_all;

use super::job::{Attempt, Context, Runner, seconds};
use super::prepare::Results;
use crate::backend::{Progress, Sandboxes};
use crate::id::{Blocker, CheckKind};
use crate::outcome::{CheckResult, Fault};
use crate::plan::{self, Step};
use crate::store::{Ending, ExitControl, FileKind, Record, Role, TargetRecord};
use crate::suite::{Job, Kind, Need};
use crate::{check, profiler, text};

pub struct ReadyTarget {
    pub sandboxes: Box<dyn Sandboxes>,
    /// Of its `setup` job.
    pub record: Record,
    pub results: Vec<CheckResult>,
    pub profiler_help: String,
    controls: Vec<(Role, ExitControl)>,
}

impl ReadyTarget {
    /// Adds to a job's record what is known of its target.
    pub fn record_for(&self, mut record: Record, job: &Job) -> Record {
        let role =
            if job.probe().is_some() { Role::ProfiledExitControl } else { Role::ExitControl };
        let control = self.controls.iter().find(|control| control.0 == role);
        record.target = TargetRecord {
            exit_control: control.map(|control| control.1.clone()),
            ..self.record.target.clone()
        };
        let ours = &self.record.runner.gpus;
        let of_arch = |need: &Need| ours.iter().filter(|gpu| gpu.arch == need.arch).count();
        record.runner.gpus_available = job.work.device().map(of_arch).or(job.work.emulated_gpus);
        record
    }

    /// What keeps `job` from running here.
    pub fn blocker(&self, job: &Job) -> Option<Fault> {
        check::blocker(&self.record, &self.results, job)
    }

    /// A control that the runner spoiled is worth another attempt, though it fails no check here.
    pub fn has_runner_fault(&self) -> bool {
        let is_runners = |fault: &Fault| fault.cause == crate::outcome::Cause::Runner;
        self.controls
            .iter()
            .any(|(_, control)| matches!(control, ExitControl::NotRun(fault) if is_runners(fault)))
    }
}

impl Runner {
    /// Runs a `setup` job for `jobs`.
    pub async fn set_up(
        &self,
        setup: &Job,
        jobs: &[&Job],
        sandboxes: Box<dyn Sandboxes>,
        attempt: Attempt<'_>,
    ) -> ReadyTarget {
        let Attempt { to, say, .. } = attempt;
        let mut record = self.record(setup);
        record.runner.gpus.clone_from(&self.turns.pool.gpus);
        record.runner.no_gpus.clone_from(&self.no_gpus);
        let began = Instant::now();
        let record = RefCell::new(record);
        let mut controls = Vec::new();
        let result = async {
            require_gpus_for_any(&record.borrow(), jobs)?;
            let image = self.shared.unless_interrupted(sandboxes.fetch_image(to, say)).await?;
            record.borrow_mut().target.image = image;
            let context = Context::new(attempt, &*sandboxes, &record);
            record.borrow_mut().warnings.extend(sandboxes.warnings());
            self.recheck_withdrawn(setup, jobs, context).await;
            let packages = self.list_image(setup, context).await;
            let looked = self.look_at(setup, &mut controls, context).await;
            self.write_inventory(packages, context);
            looked
        };
        let result = result.await;
        let mut record = self.conclude(record, result);
        record.seconds = seconds(began.elapsed());

        let read = |kind| record.file(kind).and_then(|name| to.folder.text(name).ok());
        let short = |text: String| text::line(&text::clip(text.trim(), 100));
        let profiler_help = read(FileKind::ProfilerHelp).unwrap_or_default();
        let version = read(FileKind::ProfilerVersion).and_then(|text| profiler::version(&text));
        record.target.rocm = read(FileKind::RocmVersion).map(short);
        record.target.profiler = version.map(short);
        ReadyTarget { sandboxes, record, results: Vec::new(), profiler_help, controls }
    }

    async fn send_source(&self, context: Context<'_>) -> Result<(), Fault> {
        let warnings = context.sandboxes.send_source().await?;
        context.record.borrow_mut().warnings.extend(warnings);
        Ok(())
    }

    /// Sends the source and runs `prepare`, unless an earlier run's result will do.
    pub(super) async fn prepare(
        &self,
        setup: &Job,
        step: &Step,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let blame_image = |_: &Fault| context.record.borrow_mut().target.image = None;
        let saved = Results::of(self, setup, context);
        if let Some(saved) = &saved {
            if self.shared.unless_interrupted(saved.reuse(context)).await? {
                return Ok(());
            }
            saved.discard_earlier(context).await;
        }
        self.send_source(context).await.inspect_err(blame_image)?;
        (context.say)(Progress::Notice("preparing".into()));
        match self.run_setup_step(step, Context { saved: saved.as_ref(), ..context }).await? {
            Ending::SUCCESS => Ok(()),
            ending => Err(Fault::workload(format!("`prepare` ended in {ending}"))),
        }
    }

    /// Sends the source and runs `setup`'s steps: afterwards if one needs it, and else meanwhile.
    async fn look_at(
        &self,
        setup: &Job,
        controls: &mut Vec<(Role, ExitControl)>,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        // So that `setup/image` is the check that fails.
        let blame_image = |_: &Fault| context.record.borrow_mut().target.image = None;
        let mut steps = plan::steps(&without_unmet_needs(setup, &context.record.borrow()), "");
        let sends_first = steps.iter().any(|step| step.inputs.source);
        let prepare = steps.extract_if(.., |step| step.role == Role::Prepare).next();
        if let Some(prepare) = &prepare {
            self.prepare(setup, prepare, context).await?;
        } else if sends_first {
            self.send_source(context).await.inspect_err(blame_image)?;
        }
        let looks = join_all(steps.iter().map(|step| self.run_setup_step(step, context)));
        let sending = async { if sends_first { Ok(()) } else { self.send_source(context).await } };
        let (mut unusable, endings) = tokio::join!(sending, looks);
        let mut inspected = Ok(());
        for (step, ending) in steps.iter().zip(endings) {
            match (step.role, ending) {
                (Role::Inspect, ending) => inspected = ending.map(drop),
                // Where not even this can start, no job will.
                (Role::ExitControl, Err(fault)) if setup.work.origin.has_image() => {
                    unusable = Err(fault)
                }
                (role, ending) => controls
                    .push((role, ending.map_or_else(ExitControl::NotRun, ExitControl::Ended))),
            }
        }
        unusable.inspect_err(blame_image).and(inspected)
    }

    /// One that needs no GPU takes no turn.
    async fn run_setup_step(&self, step: &Step, context: Context<'_>) -> Result<Ending, Fault> {
        if step.gpu.is_none() {
            return self.run_whole_step(step, &[], context).await;
        }
        self.run_step_in_its_turn(step, context).await
    }

    pub(super) async fn run_step_in_its_turn(
        &self,
        step: &Step,
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let (sandbox, turn) = self.take_turn(step, context).await?;
        let ran = self.run_step(sandbox, step, &turn.lease.gpus, context).await;
        drop(turn);
        self.finish_step(ran, step, context).await
    }
}

/// An image is tens of gigabytes, so none is fetched for a target that can run nothing.
fn require_gpus_for_any(setup: &Record, jobs: &[&Job]) -> Result<(), Fault> {
    let unmet: Option<Vec<_>> = jobs
        .iter()
        .map(|job| job.work.needs().find_map(|need| check::unmet(setup, &need)))
        .collect();
    unmet
        .and_then(|mut all| all.pop())
        .map_or(Ok(()), |fault| Err(fault.blocking(Blocker::SetupCheck(CheckKind::Gpu))))
}

/// With no GPU for it the profiler is not tried, but the gates can still run.
fn without_unmet_needs(setup: &Job, record: &Record) -> Job {
    let mut job = setup.clone();
    if let (Kind::Setup(needs), Some(need)) = (&mut job.kind, job.work.device()) {
        needs.profiler &= check::unmet(record, need).is_none();
    }
    job
}
