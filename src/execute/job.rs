//! Runs the steps of a probe or a gate, and fills in its record.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use super::rounds::Side;
use super::turns::{Sharing, Turns};
use crate::backend::{
    self, Backend, Collected, Deadline, Destination, Logs, Progress, Sandbox, Say, Shared,
};
use crate::machine::{self, Gpu, Holder, Locks, Pool};
use crate::outcome::Fault;
use crate::plan::{self, Step, When};
use crate::source::Manifest;
use crate::store::{Ending, Provenance, Record, Role, StepRecord};
use crate::suite::{EnvValue, Job, Limits};

/// What runs steps on this machine's GPUs.
pub struct Runner {
    pub shared: Rc<Shared>,
    pub limits: Limits,
    pub turns: Turns,
    /// Why this machine has no GPU for us.
    pub no_gpus: Option<String>,
    source_digest: String,
}

/// Where one job's steps run and write, and whom they tell.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub backend: &'a dyn Backend,
    pub to: &'a Destination,
    pub say: Say<'a>,
    pub record: &'a RefCell<Record>,
}

/// A step that has run, and whose sandbox is still there.
pub struct Ran {
    sandbox: Box<dyn Sandbox>,
    record: StepRecord,
    pub ending: Result<Ending, Fault>,
}

pub fn seconds(time: Duration) -> f64 {
    time.as_millis() as f64 / 1000.0
}

impl Runner {
    pub fn new(shared: Rc<Shared>, limits: Limits, sharing: &Sharing) -> Self {
        let machine = &shared.site.machine;
        let (gpus, no_gpus) = match machine::assign(machine, sharing.gpus.as_deref()) {
            Ok(assignment) => (assignment.gpus, None),
            Err(why) => (Vec::new(), Some(why)),
        };
        let pool = Pool::new(gpus, Locks::of(machine));
        Self { no_gpus, ..Self::with_pool(shared, limits, sharing, pool) }
    }

    pub fn with_pool(shared: Rc<Shared>, limits: Limits, sharing: &Sharing, pool: Pool) -> Self {
        let source_digest = shared.snapshot.manifest.digest();
        Self { shared, limits, turns: Turns::new(pool, sharing), no_gpus: None, source_digest }
    }

    /// A record with what is known of this runner.
    pub fn record(&self, job: &Job) -> Record {
        let mut record = Record::new(job, Provenance::Live);
        record.runner.driver = self.shared.site.machine.driver();
        record.inputs.source_digest = Some(self.source_digest.clone());
        record
    }

    /// Enters how the job's work ended. What we say of a job may quote it, so secrets are struck.
    pub fn conclude(&self, record: RefCell<Record>, result: Result<(), Fault>) -> Record {
        let (mut record, strike) =
            (record.into_inner(), |text: &String| self.shared.secrets.strike(text));
        record.fault = result.err().map(|fault| Fault { message: strike(&fault.message), ..fault });
        record.warnings = record.warnings.iter().map(strike).collect();
        tracing::info!("{} is done: {:?}", record.id, record.fault);
        record
    }

    pub async fn run_job(
        &self,
        own: Side<'_>,
        baseline: Option<Side<'_>>,
        to: &Destination,
        say: Say<'_>,
    ) -> Record {
        let Side { job, target } = own;
        let record = target.record_for(self.record(job), job);
        match crate::check::skip_reason(job, &record) {
            Ok(None) => {}
            Ok(skipped) => return Record { skipped, ..record },
            Err(fault) => return Record { fault: Some(fault), ..record },
        }
        let record = RefCell::new(record);
        let context = Context { backend: &*target.backend, to, say, record: &record };
        let result = self.run_steps(own, baseline, context).await;
        let mut record = self.conclude(record, result);
        record.seconds =
            (record.steps.iter().map(|step| step.seconds).sum::<f64>() * 1000.0).round() / 1000.0;
        record
    }

    /// All of a job's steps take one turn, on the same GPUs.
    async fn run_steps(
        &self,
        own: Side<'_>,
        baseline: Option<Side<'_>>,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let profiler_help = &own.target.profiler_help;
        let steps = plan::steps(own.job, profiler_help);
        let Some((main, rest)) = steps.split_first() else { return Ok(()) };
        if let Some(flag) =
            main.profiler.as_ref().and_then(|profiler| profiler.missing_flag(profiler_help))
        {
            return Err(Fault::workload(format!(
                "this probe needs {flag}, which the target's rocprofv3 does not have; use a newer ROCm, or skip it here"
            )));
        }
        let (sandbox, turn) =
            self.turns.take(&self.shared, context.backend, main, context.say).await?;
        let machine = &self.shared.site.machine;
        let with_vram = |gpu: &Gpu| Gpu {
            vram_used_percent: machine.vram_used_percent(&gpu.render),
            ..gpu.clone()
        };
        context.record.borrow_mut().runner.gpus = turn.lease.gpus.iter().map(with_vram).collect();
        (context.say)(Progress::Notice("running".into()));
        let ran = self.run_step(sandbox, main, &turn.lease.gpus, context).await;

        let is_due =
            |step: &&Step| ran.ending.as_ref().is_ok_and(|&ending| step.when.holds(ending));
        let due: Vec<_> = rest.iter().filter(is_due).collect();
        // With nothing more to run, the next job can start while this one's files are copied out.
        let turn = (!due.is_empty()).then_some(turn);
        self.finish_step(ran, main, context).await?;
        let gpus = turn.as_ref().map_or(&[][..], |turn| &turn.lease.gpus);
        let (rounds, others): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|step| step.when == When::InRounds);
        if let Some(baseline) = baseline.filter(|_| !rounds.is_empty()) {
            self.run_rounds(own, baseline, gpus, context).await;
        }
        for step in others {
            (context.say)(match step.role {
                Role::Unprofiled => {
                    Progress::Notice("failed; running it once without the profiler".into())
                }
                role => Progress::Status(role.to_string()),
            });
            match self.run_whole_step(step, gpus, context).await {
                // That step only adds to what is known of a job that has already failed.
                Err(fault) if step.role == Role::Unprofiled => {
                    context
                        .record
                        .borrow_mut()
                        .warnings
                        .push(format!("it could not be tried without the profiler: {fault}"));
                }
                result => drop(result?),
            }
        }
        Ok(())
    }

    /// Runs a step in a new sandbox, on GPUs that the caller holds.
    pub async fn run_whole_step(
        &self,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        self.shared.uninterrupted()?;
        let ran =
            self.run_step(context.backend.sandbox(step, gpus).await?, step, gpus, context).await;
        self.finish_step(ran, step, context).await
    }

    pub async fn run_step(
        &self,
        mut sandbox: Box<dyn Sandbox>,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Ran {
        let id = context.record.borrow().id.clone();
        tracing::info!("{id}: {} starts", step.role);
        let (locks, holder, profiled) =
            (&self.turns.pool.locks, RefCell::new(None), step.profiler.is_some());
        let claim = |started: Holder| {
            gpus.iter().for_each(|gpu| locks.claim(gpu, &started));
            holder.replace(Some(started));
        };
        let logs = Logs::start(context.to.clone(), step.role, profiled);
        let deadline = Deadline {
            timeout: step.timeout.0,
            profiled,
            cancel: self.shared.cancel.clone(),
            hung: logs.hung.clone(),
        };
        let ended = async {
            self.shared.uninterrupted().map(|()| sandbox.run(&logs, deadline, &claim))?.await
        }
        .await;
        // After a fault it may still be running, and the next to want its GPUs will look.
        if let Some(holder) = holder.take().filter(|_| ended.is_ok()) {
            gpus.iter().for_each(|gpu| locks.release(gpu, &holder));
        }
        let written = logs.finish().await;

        let mut record = StepRecord {
            gpus: gpus.iter().map(|gpu| gpu.render.clone()).collect(),
            ..StepRecord::new(step.role)
        };
        for (log, written) in written.iter().flatten() {
            let is_cut = ended.as_ref().is_ok_and(|ended| !ended.logs_are_whole);
            record.partial_logs.extend((written.capped || is_cut).then_some(*log));
            context
                .record
                .borrow_mut()
                .redaction
                .files
                .extend(written.struck.then(|| step.role.folder() + log.file_name()));
        }
        let ending = written.and(ended).map(|ended| {
            (record.ending, record.seconds, record.disk_full) =
                (Some(ended.ending), seconds(ended.time), ended.disk_full);
            ended.ending
        });
        tracing::info!("{id}: {} ended: {:?}", step.role, record.ending);
        Ran { sandbox, record, ending }
    }

    /// Has the target's later steps start from what `prepare` left in this sandbox.
    async fn start_from(
        &self,
        sandbox: &mut dyn Sandbox,
        prepare: &Step,
        workspace: Manifest,
    ) -> Result<(), Fault> {
        if prepare.env.values().any(|value| matches!(value, EnvValue::Secret(_))) {
            backend::refuse_secrets(sandbox, &self.shared.secrets).await?;
        }
        sandbox.become_start(workspace).await
    }

    /// Brings back the step's files however it ended, removes its sandbox, and enters it in the record.
    pub async fn finish_step(
        &self,
        ran: Ran,
        step: &Step,
        context: Context<'_>,
    ) -> Result<Ending, Fault> {
        let Ran { mut sandbox, record: mut own, ending } = ran;
        let (mut collected, mut step) = (Collected::default(), step.clone());
        // After a signal, only the trace and the artifacts are worth the little time that is left.
        if ending.is_err() {
            (step.outputs.changes, step.outputs.files) = (false, Vec::new());
        }
        let brought = backend::collect(
            &*sandbox,
            &step,
            context.backend.pristine(),
            context.to.clone(),
            &mut collected,
        )
        .await;
        let is_prepared =
            step.role == Role::Prepare && brought.is_ok() && ending == Ok(Ending::SUCCESS);
        let brought = match collected.workspace.take().filter(|_| is_prepared) {
            Some(workspace) => {
                self.shared
                    .unless_interrupted(self.start_from(&mut *sandbox, &step, workspace))
                    .await
            }
            None => brought,
        };
        let removed = sandbox.remove().await;
        own.find_files(&context.to.folder);

        let mut record = context.record.borrow_mut();
        record
            .warnings
            .extend(removed.err().map(|fault| format!("{fault}; run `probegate clean`")));
        record.redaction.files.extend(collected.struck);
        own.workspace = crate::store::WorkspaceRecord {
            changed: collected.changed.clone(),
            witness: collected.witness,
            inherited: collected.inherited,
            prepared: is_prepared && brought.is_ok(),
        };
        if is_prepared {
            let changed =
                collected.changed.filter(|changed| !changed.is_empty()).map(crate::text::list);
            record.warnings.extend(changed.map(|files| {
                format!("`prepare` changed or deleted source files, and jobs get them so: {files}")
            }));
        }
        record.steps.push(own);
        ending.and_then(|ending| brought.map(|()| ending))
    }
}
