//! Runs a job's baseline, for `job`. The two take turns on the job's own GPUs until `speed` and
//! each `baseline.NAME` can be decided. The baseline runs twice more if its arrays are compared.

use indexmap::IndexMap;

use super::context::Context;
use super::runner::Runner;
use super::setup::ReadyTarget;
use crate::backend::{Progress, blocking};
use crate::check::baseline::{Rounds, metric};
use crate::check::speed::{self, Decision};
use crate::check::{self, Evidence};
use crate::id::Blocker;
use crate::machine::Gpu;
use crate::outcome::{Cause, Fault};
use crate::plan::{baseline_run_step, round_step};
use crate::store::{BaselineRecord, Role, StoredWork};
use crate::suite::{Baseline, Job};

/// A job, and the target that was set up for it.
#[derive(Clone, Copy)]
pub struct OnTarget<'a> {
    pub job: &'a Job,
    pub target: &'a ReadyTarget,
}

/// What one round gave. A value that it did not give is left out.
struct Sample {
    time: Option<speed::Sample>,
    metrics: IndexMap<String, Vec<f64>>,
}

impl Sample {
    fn read(round: &Evidence, baseline: &Baseline) -> Self {
        let metric = |name: &String| Some((name.clone(), metric::sample(round, name).ok()?));
        Self {
            time: baseline.max_slowdown.and_then(|_| speed::Sample::of(round).ok()),
            metrics: baseline.metrics.keys().filter_map(metric).collect(),
        }
    }
}

/// The decision so far of each check that every round has given a value for. The others find their
/// error in the evidence, and report it.
fn decisions(samples: &Rounds<Sample>, baseline: &Baseline) -> Vec<Decision> {
    let mut decisions = Vec::new();
    if let Some(limit) = baseline.max_slowdown
        && let Some(times) = samples.each(|it| it.time.clone())
    {
        let timings = speed::Timings::of(&times.target, &times.baseline);
        // Rounds that cannot be paired are an error, which more rounds would not change.
        decisions.push(timings.map_or(Decision::Slower, |timings| timings.decide(limit.0)));
    }
    for (name, limits) in &baseline.metrics {
        if let Some(values) = samples.each(|it| it.metrics.get(name).cloned()) {
            decisions.push(metric::decision(&values, limits));
        }
    }
    decisions
}

impl Runner {
    /// Adds the baseline to the record. It returns false if that cannot run, which says nothing
    /// against the job that waits for it.
    pub fn begin_baseline(&self, OnTarget { job, target }: OnTarget, context: Context) -> bool {
        let skipped = || match check::skip_reason(job, &target.record_for(self.record(job), job)) {
            Ok(reason) => reason.map(Fault::unproved),
            Err(fault) => Some(fault),
        };
        context.record.borrow_mut().baseline = Some(BaselineRecord {
            id: job.id.clone(),
            image: target.record.target.image.clone(),
            work: StoredWork::of(&job.work),
            fault: None,
        });
        let Some(fault) = target.blocker(job).or_else(skipped) else { return true };
        let fault = Fault {
            cause: if fault.cause == Cause::Workload { Cause::Unproved } else { fault.cause },
            message: format!("the baseline {} could not run: {}", job.id, fault.message),
            blocked_by: Some(Blocker::Baseline),
        };
        self.end_baseline(Err(fault), context);
        false
    }

    /// Records the fault that stopped the baseline's steps, if there was one.
    pub fn end_baseline(&self, result: Result<(), Fault>, context: Context) {
        let Err(fault) = result else { return };
        if let Some(baseline) = &mut context.record.borrow_mut().baseline {
            baseline.fault =
                Some(Fault { message: self.shared.secrets.redact(&fault.message), ..fault });
        }
    }

    /// Has the two take turns on GPUs that the caller holds.
    pub async fn run_rounds(
        &self,
        own: OnTarget<'_>,
        other: OnTarget<'_>,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let Some(baseline) = &own.job.baseline else { return Ok(()) };
        let rounds = speed::rounds(baseline).map_err(Fault::internal)?;
        let mut samples = Rounds { target: Vec::new(), baseline: Vec::new() };
        for round in 1..=*rounds.end() {
            (context.say)(Progress::Status(format!(
                "round {round} against {}",
                baseline.id.target()
            )));
            let mut turns = [(other, Role::BaselineRound(round)), (own, Role::Round(round))];
            // Each goes first in turn, so that a GPU that warms up favours neither.
            if round.is_multiple_of(2) {
                turns.reverse();
            }
            for (on_target, role) in turns {
                let sample = self.sample(on_target, role, baseline, gpus, context).await?;
                match role {
                    Role::Round(_) => samples.target.push(sample),
                    _ => samples.baseline.push(sample),
                }
                if decisions(&samples, baseline).is_empty() {
                    return Ok(());
                }
            }
            if rounds.contains(&round)
                && !decisions(&samples, baseline).contains(&Decision::TooNoisy)
            {
                break;
            }
        }
        Ok(())
    }

    async fn sample(
        &self,
        OnTarget { job, target }: OnTarget<'_>,
        role: Role,
        baseline: &Baseline,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Sample, Fault> {
        let step = round_step(job, &target.profiler_help, role);
        let context = Context { sandboxes: &target.sandboxes, ..context };
        let ran = self.run_whole_step(&step, gpus, context).await;
        ran.map_err(|fault| fault.blocking(Blocker::Step(role.to_string())))?;
        let job = job.clone();
        let baseline = baseline.clone();
        let record = context.record.borrow().clone();
        let folder = context.to.folder.clone();
        blocking(move || Sample::read(&Evidence::of_step(&job, &record, &folder, role), &baseline))
            .await
    }

    /// Runs the baseline twice for its arrays. Each run waits for GPUs of its own, since the job's
    /// may be an emulator's.
    pub async fn run_for_arrays(
        &self,
        other: OnTarget<'_>,
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let context = Context { sandboxes: &other.target.sandboxes, ..context };
        for number in 1..=2 {
            let step = baseline_run_step(other.job, &other.target.profiler_help, number);
            (context.say)(Progress::Status(step.role.to_string()));
            let ending = match self.run_in_its_turn(&step, context).await {
                Ok(ran) => self.finish_step(ran, &step, context).await,
                Err(fault) => Err(fault),
            };
            ending.map_err(|fault| fault.blocking(Blocker::Step(step.role.to_string())))?;
            if !context.can_be_compared(other.job, step.role).await? {
                break;
            }
        }
        Ok(())
    }
}
