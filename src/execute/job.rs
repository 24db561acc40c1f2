//! Runs the steps of a probe or a gate, and fills in its record.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::rc::Rc;
use std::time::Duration;

use super::prepare::Results;
use super::rounds::OnTarget;
use super::turns::{Sharing, Turns};
use crate::backend::{Destination, Progress, Sandboxes, Say, Shared};
use crate::machine::{self, Gpu, Locks, Pool};
use crate::outcome::Fault;
use crate::plan::{self, Step, When};
use crate::store::{NOTABLE_OVERHEAD, Provenance, Record, Role};
use crate::suite::{Job, Limits};
use crate::text;

/// What runs steps on this machine's GPUs.
pub struct Runner {
    pub shared: Rc<Shared>,
    pub limits: Limits,
    pub turns: Turns,
    /// Why this machine has no GPU for us.
    pub no_gpus: Option<String>,
    /// Locks on the saved results of `prepare` that the run's targets start from.
    pub saved_in_use: RefCell<Vec<File>>,
    /// The render nodes of the withdrawn GPUs that this run has checked again.
    pub rechecked: tokio::sync::Mutex<HashSet<String>>,
    source_digest: String,
    firmware: BTreeMap<String, String>,
}

/// Where one job's steps run and write, and whom they tell.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub sandboxes: &'a dyn Sandboxes,
    pub to: &'a Destination,
    pub say: Say<'a>,
    pub record: &'a RefCell<Record>,
    /// For `prepare`: where its result is saved.
    pub saved: Option<&'a Results<'a>>,
    pub gpu_trust: GpuTrust,
}

/// What an attempt at a job knows of its GPUs before it starts.
#[derive(Clone, Copy, PartialEq)]
pub enum GpuTrust {
    Assumed,
    /// An earlier attempt hung on a GPU that was then withdrawn.
    CheckedFirst,
}

/// Where one attempt at a job writes, and whom it tells.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub to: &'a Destination,
    pub say: Say<'a>,
    pub gpu_trust: GpuTrust,
}

impl<'a> Context<'a> {
    pub fn new(
        attempt: Attempt<'a>,
        sandboxes: &'a dyn Sandboxes,
        record: &'a RefCell<Record>,
    ) -> Self {
        let Attempt { to, say, gpu_trust } = attempt;
        Self { sandboxes, to, say, record, saved: None, gpu_trust }
    }

    pub fn warn(&self, warning: String) {
        self.record.borrow_mut().warnings.push(warning);
    }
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
        let firmware = shared.site.machine.firmware(&pool.gpus);
        Self {
            shared,
            limits,
            firmware,
            turns: Turns::new(pool, sharing),
            no_gpus: None,
            saved_in_use: RefCell::default(),
            rechecked: Default::default(),
            source_digest,
        }
    }

    /// A record with what is known of this runner.
    pub fn record(&self, job: &Job) -> Record {
        let mut record = Record::new(job, Provenance::Live);
        record.runner.host_name = Some(machine::host_name());
        record.runner.driver = self.shared.site.machine.driver();
        record.runner.kernel = Some(self.shared.site.machine.kernel());
        record.runner.firmware.clone_from(&self.firmware);
        record.inputs.source_digest = Some(self.source_digest.clone());
        record
    }

    /// Enters how the job's work ended. What we say of a job may quote it, so secrets are struck.
    pub fn conclude(&self, record: RefCell<Record>, result: Result<(), Fault>) -> Record {
        let mut record = record.into_inner();
        let strike = |text: &String| self.shared.secrets.redact(text);
        record.fault = result.err().map(|fault| Fault { message: strike(&fault.message), ..fault });
        record.warnings = record.warnings.iter().map(strike).collect();
        tracing::info!("{} is done: {:?}", record.id, record.fault);
        record
    }

    pub async fn run_job(
        &self,
        own: OnTarget<'_>,
        baseline: Option<OnTarget<'_>>,
        attempt: Attempt<'_>,
    ) -> Record {
        let OnTarget { job, target } = own;
        let record = target.record_for(self.record(job), job);
        match crate::check::skip_reason(job, &record) {
            Ok(None) => {}
            Ok(skipped) => return Record { skipped, ..record },
            Err(fault) => return Record { fault: Some(fault), ..record },
        }
        let record = RefCell::new(record);
        let context = Context::new(attempt, &*target.sandboxes, &record);
        let result = self.run_steps(own, baseline, context).await;
        let mut record = self.conclude(record, result);
        record.seconds =
            text::rounded(record.steps.iter().fold(0.0, |sum, it| sum + it.seconds), 3);
        if record.overhead() >= NOTABLE_OVERHEAD
            && let Some(why) = target.sandboxes.why_slow()
        {
            record.warnings.push(format!("its sandboxes took {:.1}s: {why}", record.overhead()));
        }
        record
    }

    /// A job's own steps and its rounds take one turn, on the same GPUs.
    async fn run_steps(
        &self,
        own: OnTarget<'_>,
        baseline: Option<OnTarget<'_>>,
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
        let (sandbox, turn) = self.take_turn(main, context).await?;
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
        let mut due: Vec<_> = rest.iter().filter(is_due).collect();
        let for_arrays = due.extract_if(.., |step| step.when == When::MainSucceeded).count() > 0;
        // With nothing more to run, the next job can start while this one's files are copied out.
        let turn = (!due.is_empty()).then_some(turn);
        self.finish_step(ran, main, context).await?;
        let gpus = turn.as_ref().map_or(&[][..], |turn| &turn.lease.gpus);
        let (rounds, others): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|step| step.when == When::InRounds);
        let is_compared = for_arrays || !rounds.is_empty();
        let baseline = baseline.filter(|&other| is_compared && self.begin_baseline(other, context));
        if let Some(other) = baseline.filter(|_| !rounds.is_empty()) {
            self.end_baseline(self.run_rounds(own, other, gpus, context).await, context);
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
        drop(turn);
        if let Some(other) = baseline.filter(|_| for_arrays) {
            self.end_baseline(self.run_for_arrays(other, context).await, context);
        }
        Ok(())
    }
}
