//! Runs the steps of a probe or a gate in order, and fills in its record. `scheduler` calls it once
//! for each attempt. `step` runs each step, and `rounds` runs those that compare with a baseline.

use std::cell::RefCell;

use super::context::{Attempt, Context};
use super::rounds::OnTarget;
use super::runner::Runner;
use crate::backend::Progress;
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::{self, Step, When};
use crate::store::{Ending, NOTABLE_OVERHEAD, Record, Role};
use crate::text;
use crate::warning::Warning;

impl Runner {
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
        let context = Context::new(attempt, &target.sandboxes, &record);
        let result = self.run_steps(own, baseline, context).await;
        let mut record = self.conclude(record, result);
        let seconds = record.steps.iter().fold(0.0, |sum, step| sum + step.seconds);
        record.seconds = text::rounded(seconds, 3);
        if record.overhead() >= NOTABLE_OVERHEAD
            && let Some(why) = target.sandboxes.why_slow()
        {
            record
                .warnings
                .push(Warning::SlowSandboxes { seconds: record.overhead(), why }.to_string());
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
        if let Some(profiler) = &main.profiler
            && let Some(flag) = profiler.missing_flag(profiler_help)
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

        // With nothing more to run, the next job can start while this one's files are copied out.
        let needs_gpus =
            |step: &Step, ending| step.when != When::MainSucceeded && step.when.is_due(ending);
        let may_go_on = ran.ending.as_ref().is_ok_and(|&ending| {
            let may_be_excused = own.job.excuses_tests();
            rest.iter().any(|step| {
                needs_gpus(step, ending) || (may_be_excused && needs_gpus(step, Ending::SUCCESS))
            })
        });
        let turn = (may_go_on || context.sandboxes.are_heavy()).then_some(turn);
        let mut ending = self.finish_step(ran, main, context).await?;
        let gpus: &[Gpu] = match &turn {
            Some(turn) => &turn.lease.gpus,
            None => &[],
        };
        let (first, rest): (Vec<_>, Vec<_>) =
            rest.iter().partition(|it| it.role == Role::IdentifyProgram);
        for step in first.into_iter().filter(|step| step.when.is_due(ending)) {
            self.run_whole_step(step, gpus, context).await?;
        }
        if own.job.excuses_tests()
            && !rest.is_empty()
            && context.can_be_compared(own.job, Role::Main).await?
        {
            ending = Ending::SUCCESS;
        }
        let mut due: Vec<_> = rest.into_iter().filter(|step| step.when.is_due(ending)).collect();
        let compares_arrays = due.iter().any(|step| step.when == When::MainSucceeded);
        due.retain(|step| step.when != When::MainSucceeded);

        let takes_rounds = due.iter().any(|step| step.when == When::InRounds);
        due.retain(|step| step.when != When::InRounds);
        let mut ready_baseline = None;
        if let Some(other) = baseline
            && (compares_arrays || takes_rounds)
            && self.begin_baseline(other, context)
        {
            ready_baseline = Some(other);
        }
        if let Some(other) = ready_baseline
            && takes_rounds
        {
            let result = self.run_rounds(own, other, gpus, context).await;
            self.end_baseline(result, context);
        }
        for step in due {
            (context.say)(match step.role {
                Role::Unprofiled => {
                    Progress::Notice("failed; running it once without the profiler".into())
                }
                role => Progress::Status(role.to_string()),
            });
            match self.run_whole_step(step, gpus, context).await {
                // That step only adds to what is known of a job that has already failed.
                Err(fault) if step.role == Role::Unprofiled => {
                    context.warn(Warning::NotTriedUnprofiled { error: fault.message });
                }
                Err(fault) => return Err(fault),
                Ok(_) => {}
            }
        }
        drop(turn);
        if let Some(other) = ready_baseline
            && compares_arrays
        {
            let result = self.run_for_arrays(other, context).await;
            self.end_baseline(result, context);
        }
        Ok(())
    }
}
