//! Has a probe and its baseline take turns on the same GPUs, until `speed` can be decided.

use super::job::{Context, Runner};
use super::setup::ReadyTarget;
use crate::backend::{Progress, blocking};
use crate::check::{self, speed};
use crate::id::Blocker;
use crate::machine::Gpu;
use crate::outcome::{Cause, Fault};
use crate::plan::round_step;
use crate::store::{BaselineRecord, Role, StoredWork};
use crate::suite::{Baseline, Job};

/// A job, and the target that was readied for it.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub job: &'a Job,
    pub target: &'a ReadyTarget,
}

impl Runner {
    /// What keeps a baseline from running. That says nothing against the job that waits for it.
    fn baseline_fault(&self, Side { job, target }: Side) -> Option<Fault> {
        let skipped = || match check::skip_reason(job, &target.record_for(self.record(job), job)) {
            Ok(reason) => reason.map(Fault::unproved),
            Err(fault) => Some(fault),
        };
        let fault = target.blocker(job).or_else(skipped)?;
        Some(Fault {
            cause: if fault.cause == Cause::Workload { Cause::Unproved } else { fault.cause },
            message: format!("the baseline {} could not run: {}", job.id, fault.message),
            blocked_by: Some(Blocker::Baseline),
        })
    }

    /// Runs the rounds on GPUs that the caller holds, and enters the baseline in the record.
    pub async fn run_rounds(
        &self,
        own: Side<'_>,
        other: Side<'_>,
        gpus: &[Gpu],
        context: Context<'_>,
    ) {
        let Some(baseline) = &own.job.baseline else { return };
        let fault = match self.baseline_fault(other) {
            None => self.take_turns(baseline, [own, other], gpus, context).await.err(),
            fault => fault,
        };
        context.record.borrow_mut().baseline = Some(BaselineRecord {
            id: other.job.id.clone(),
            image: other.target.record.target.image.clone(),
            work: StoredWork::of(&other.job.work),
            fault: fault.map(|fault| Fault {
                message: self.shared.secrets.redact(&fault.message),
                ..fault
            }),
        });
    }

    async fn take_turns(
        &self,
        baseline: &Baseline,
        sides: [Side<'_>; 2],
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<(), Fault> {
        let rounds = speed::rounds(baseline).map_err(Fault::internal)?;
        let mut samples = [Vec::new(), Vec::new()];
        for round in 1..=*rounds.end() {
            (context.say)(Progress::Status(format!(
                "round {round} against {}",
                baseline.id.target()
            )));
            let roles = [Role::Round(round), Role::BaselineRound(round)];
            // Each goes first in turn, so that a GPU that warms up favours neither.
            for side in if round.is_multiple_of(2) { [0, 1] } else { [1, 0] } {
                // The check finds the same error in the evidence, and reports it.
                let Ok(sample) = self.sample(sides[side], roles[side], gpus, context).await? else {
                    return Ok(());
                };
                samples[side].push(sample);
            }
            let is_noisy = |timings: speed::Timings| {
                timings.decide(baseline.max_slowdown.0) == speed::Decision::TooNoisy
            };
            if rounds.contains(&round)
                && !speed::Timings::of(&samples[0], &samples[1]).is_ok_and(is_noisy)
            {
                break;
            }
        }
        Ok(())
    }

    /// The outer error is a step that could not be run, and the inner one a step that gave no time.
    async fn sample(
        &self,
        Side { job, target }: Side<'_>,
        role: Role,
        gpus: &[Gpu],
        context: Context<'_>,
    ) -> Result<Result<speed::Sample, Fault>, Fault> {
        let step = round_step(job, &target.profiler_help, role);
        let ran = self
            .run_whole_step(&step, gpus, Context { sandboxes: &*target.sandboxes, ..context })
            .await;
        ran.map_err(|fault| fault.blocking(Blocker::Step(role.to_string())))?;
        let (job, record, folder) =
            (job.clone(), context.record.borrow().clone(), context.to.folder.clone());
        blocking(move || speed::Sample::of(&job, &record, &folder, role)).await
    }
}
