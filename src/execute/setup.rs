//! Runs a target's `setup` job, for `scheduler` and `shell`. It fetches the image, opens the
//! stored state, runs `prepare`, inspects the target, and runs the control of `exit`. The result is a
//! [`ReadyTarget`], which the target's jobs then use.

use std::cell::RefCell;
use std::io::Write;
use std::time::Instant;

use futures_util::future::join_all;

use super::context::{Attempt, Context};
use super::runner::{Runner, seconds};
use crate::backend::{Progress, Sandboxes};
use crate::id::{Blocker, CheckKind};
use crate::machine::DriverWindow;
use crate::outcome::{CheckResult, Fault};
use crate::plan::{self, Step};
use crate::store::{
    Ending, ExitControl, FileKind, Record, Role, StepRecord, TargetRecord, create_file,
};
use crate::suite::{Job, Kind, Need};
use crate::{check, profiler, text};

pub struct ReadyTarget {
    pub sandboxes: Box<Sandboxes>,
    /// The record of its `setup` job.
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
        let control = self.controls.iter().find(|(own_role, _)| *own_role == role);
        record.target = TargetRecord {
            exit_control: control.map(|(_, control)| control.clone()),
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

    /// A control that met a runner fault is worth another attempt, though it fails no check here.
    pub fn has_runner_fault(&self) -> bool {
        let is_runners = |fault: &Fault| fault.cause == crate::outcome::Cause::Runner;
        self.controls
            .iter()
            .any(|(_, control)| matches!(control, ExitControl::NotRun(fault) if is_runners(fault)))
    }
}

impl Runner {
    /// Runs a `setup` job for `jobs`.
    pub async fn set_up(&self, setup: &Job, jobs: &[&Job], attempt: Attempt<'_>) -> ReadyTarget {
        let Attempt { to, say, .. } = attempt;
        let sandboxes = Box::new(Sandboxes::new(self.shared.clone(), self.backends.clone(), setup));
        let mut record = self.record(setup);
        record.runner.gpus.clone_from(&self.turns.pool.gpus);
        record.runner.no_gpus.clone_from(&self.no_gpus);
        let began = Instant::now();
        let record = RefCell::new(record);
        let mut controls = Vec::new();
        let result = async {
            require_gpus_for_any(&record.borrow(), jobs)?;
            if let Some(warning) = self.driver_warning(setup) {
                say(Progress::Notice(warning.clone()));
                record.borrow_mut().warnings.push(warning);
            }
            let (image, warnings) = sandboxes.open(jobs, to, say).await?;
            record.borrow_mut().target.image = image;
            let context = Context::new(attempt, &sandboxes, &record);
            warnings.into_iter().for_each(|warning| context.warn(warning));
            self.recheck_withdrawn(setup, jobs, context).await;
            self.note_inherited(setup, context);
            let packages = self.list_image(setup, context).await;
            // A probe's command is not known until the target has been inspected.
            if let Some(gate) = jobs.first().filter(|job| job.gate().is_some()) {
                let step = plan::main_step(gate, "");
                let gpus = step.gpu.as_ref().map(|need| self.turns.pool.guess(need, false));
                sandboxes.expect_after_prepare(step, gpus.unwrap_or_default());
            }
            let result = self.run_setup_steps(setup, &mut controls, context).await;
            self.write_inventory(packages, context);
            result
        };
        let result = result.await;
        let mut record = self.conclude(record, result);
        record.seconds = seconds(began.elapsed());

        let read = |kind| to.folder.text(record.steps.iter().find_map(|it| it.file(kind))?).ok();
        let short = |text: String| text::line(&text::clip(text.trim(), 100));
        let profiler_help = read(FileKind::ProfilerHelp).unwrap_or_default();
        let version = read(FileKind::ProfilerVersion).and_then(|text| profiler::version(&text));
        record.target.rocm = read(FileKind::RocmVersion).map(short);
        record.target.profiler = version.map(short);
        ReadyTarget { sandboxes, record, results: Vec::new(), profiler_help, controls }
    }

    /// It is said before the pull, which can take an hour.
    fn driver_warning(&self, setup: &Job) -> Option<String> {
        let declared = setup.setup().filter(|it| !it.gpus.is_empty())?.rocm.as_ref()?;
        let module = self.shared.site.machine.driver()?;
        let window = DriverWindow::of(&module, declared).filter(|window| !window.fits)?;
        Some(format!("{window}, so its runtime may fail here; {}", DriverWindow::REMEDY))
    }

    async fn run_setup_steps(
        &self,
        setup: &Job,
        controls: &mut Vec<(Role, ExitControl)>,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        // So that `setup/image` is the check that fails.
        let blame_image = |_: &Fault| context.record.borrow_mut().target.image = None;
        let mut steps = plan::steps(&without_unmet_needs(setup, &context.record.borrow()), "");
        let prepare = steps.extract_if(.., |step| step.role == Role::Prepare).next();
        if let Some(prepare) = &prepare {
            self.reuse_or_prepare(prepare, context).await?;
        }
        let endings = join_all(steps.iter().map(|step| self.recall_or_run(step, context))).await;
        let mut unusable = Ok(());
        let mut inspected = Ok(());
        for (step, ending) in steps.iter().zip(endings) {
            match (step.role, ending) {
                (Role::Inspect, ending) => inspected = ending.map(drop),
                // Where not even this can start, no job will.
                (Role::ExitControl, Err(fault)) if setup.work.origin.has_image() => {
                    unusable = Err(fault)
                }
                (role, Ok(ending)) => {
                    let time =
                        context.record.borrow().step(role).and_then(|it| it.reused_from.clone());
                    let control = match time {
                        Some(time) => ExitControl::EndedEarlier { ending, time },
                        None => ExitControl::Ended(ending),
                    };
                    controls.push((role, control));
                }
                (role, Err(fault)) => controls.push((role, ExitControl::NotRun(fault))),
            }
        }
        unusable.inspect_err(blame_image)?;
        inspected
    }

    /// Only an ending that is as it should be is kept for later runs.
    async fn recall_or_run(&self, step: &Step, context: Context<'_>) -> Result<Ending, Fault> {
        let folder = &context.to.folder;
        let expected = if step.role == Role::Inspect {
            Ending::SUCCESS
        } else {
            Ending::Code(plan::CONTROL_STATUS)
        };
        if let Some(earlier) = context.sandboxes.recall(step) {
            for (name, text) in &earlier.files {
                let path = folder.join(name);
                let written = create_file(&path)?.write_all(text.as_bytes());
                written.map_err(|error| Fault::unwritable(&path, error))?;
            }
            let mut record = StepRecord::new(step.role);
            record.ending = Some(expected);
            record.reused_from = Some(earlier.time);
            record.find_files(folder);
            context.record.borrow_mut().steps.push(record);
            return Ok(expected);
        }
        let ending = self.run_setup_step(step, context).await?;
        if let Some(record) = context.record.borrow().step(step.role).filter(|_| ending == expected)
        {
            context.sandboxes.remember(step, record, folder);
        }
        Ok(ending)
    }

    /// A step of `setup` that needs no GPU does not wait for a turn.
    pub(super) async fn run_setup_step(
        &self,
        step: &Step,
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let ran = match step.gpu {
            None => self.run_in_new_sandbox(step, &[], context).await?,
            Some(_) => self.run_in_its_turn(step, context).await?,
        };
        self.finish_step(ran, step, context).await
    }
}

/// An image is tens of gigabytes, so none is fetched for a target that can run nothing.
fn require_gpus_for_any(setup: &Record, jobs: &[&Job]) -> Result<(), Fault> {
    let mut last_fault = None;
    for job in jobs {
        match job.work.needs().find_map(|need| check::unmet(setup, &need)) {
            Some(fault) => last_fault = Some(fault),
            None => return Ok(()),
        }
    }
    match last_fault {
        Some(fault) => Err(fault.blocking(Blocker::SetupCheck(CheckKind::Gpu))),
        None => Ok(()),
    }
}

/// With no GPU for it the profiler is not tried, but the gates can still run.
fn without_unmet_needs(setup: &Job, record: &Record) -> Job {
    let mut job = setup.clone();
    if let Kind::Setup(needs) = &mut job.kind
        && let Some(need) = job.work.device()
    {
        needs.profiler &= check::unmet(record, need).is_none();
    }
    job
}
