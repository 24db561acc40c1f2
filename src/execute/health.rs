//! Checks a GPU after a step hung on it, and withdraws it from every run on the machine if it fails.
//!
//! `step` calls this while it still holds the GPUs, and `scheduler` then moves the job to others.
//! The check runs in the job's own target, since the runner may have no ROCm. So a failure may be the
//! image's, and `health_control` must rule that out first. Nothing resets a GPU.

use std::time::Duration;

use futures_util::future::join_all;

use super::context::{Context, GpuTrust};
use super::options::HealthCheck;
use super::runner::Runner;
use super::sandbox::ReadySandbox;
use super::step::EndedStep;
use super::turns::Turn;
use crate::backend::Progress;
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::plan::{Step, helper_step, main_step};
use crate::store::{Ending, GpuHealth};
use crate::suite::Job;
use crate::warning::Warning;
use crate::{check, text};

const DEFAULT_CHECK: &str = include_str!("health.sh");
/// What that prints when it has only rocminfo.
const NO_KERNEL: &str = "probegate: no kernel is launched";
/// A check's way to say that it cannot tell, as in Automake's tests.
const CANNOT_TELL: i64 = 77;
/// Beyond the check's own time limit: for making its sandbox, stopping it and removing it.
const SLACK: Duration = Duration::from_secs(30);

/// What the check said of one GPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Answer {
    Healthy,
    /// The GPU was seen, and no kernel was tried on it.
    Visible,
    Failed(Ending),
    Unknown,
}

impl Runner {
    /// `like` is a step of the target in whose sandboxes the check runs.
    pub(super) async fn check_gpu(&self, gpu: &Gpu, like: &Step, context: Context<'_>) -> Answer {
        let HealthCheck { command, timeout } = &self.turns.sharing.health_check;
        let mut step = helper_step(like, command.as_deref().unwrap_or(DEFAULT_CHECK), *timeout);
        if command.is_none() {
            let phrases = check::NOT_THE_GPUS_FAULT.into_iter().flatten().copied();
            step.command.extend(["health-check"].into_iter().chain(phrases).map(String::from));
        }
        let gpus = std::slice::from_ref(gpu);
        // A process that waits on a hung GPU may outlive even SIGKILL.
        let checking = Box::pin(self.run_helper(&step, gpus, context));
        let (ending, said) = match tokio::time::timeout(timeout.0 + SLACK, checking).await {
            Ok(Ok(helper)) => (helper.ending, helper.stdout.unwrap_or_default()),
            Ok(Err(_)) => return Answer::Unknown,
            Err(_) => (Ending::Timeout, String::new()),
        };
        match ending {
            Ending::SUCCESS if said.contains(NO_KERNEL) => Answer::Visible,
            Ending::SUCCESS => Answer::Healthy,
            Ending::Code(CANNOT_TELL) => Answer::Unknown,
            ending if ending.is_failure_to_start() => Answer::Unknown,
            ending => Answer::Failed(ending),
        }
    }

    /// Checks GPUs that the caller holds, and withdraws those that are shown to be at fault.
    async fn check_gpus(&self, gpus: &[Gpu], like: &Step, context: Context<'_>) -> GpuHealth {
        let answers =
            join_all(gpus.iter().map(|gpu| self.check_and_note(gpu, like, context))).await;
        let failed = gpus.iter().zip(&answers).filter_map(|(gpu, answer)| match answer {
            Answer::Failed(ending) => Some((gpu, *ending)),
            _ => None,
        });
        let failed: Vec<_> = failed.collect();
        let Some(&(first, ending)) = failed.first() else {
            let is_healthy = answers.iter().all(|&answer| answer == Answer::Healthy);
            return if is_healthy { GpuHealth::Passed } else { GpuHealth::Unknown };
        };
        if self.check_can_pass(gpus, like, context).await {
            for (gpu, ending) in failed {
                self.withdraw(gpu, &format!("its health check ended in {ending}"), context);
            }
            GpuHealth::Failed
        } else if self.passes_in_another_target(first, ending, like, context).await {
            GpuHealth::BrokenImage
        } else {
            GpuHealth::Unconfirmed
        }
    }

    fn withdraw(&self, gpu: &Gpu, why: &str, context: Context) {
        let job = context.record.borrow().id.clone();
        if let Err(error) = self.turns.pool.withdraw(gpu, &format!("{why}, in {job}")) {
            context.warn(Warning::WithdrawalNotShared {
                gpu: gpu.render.clone(),
                error: error.to_string(),
            });
        }
        (context.say)(Progress::Notice(format!("{} is withdrawn: {why}", gpu.render)));
        context.record.borrow_mut().runner.withdrawn.push(gpu.render.clone());
    }

    /// Checks the GPUs of a step that has just hung or met a GPU fault, and records whose fault that was.
    pub(super) async fn check_after(
        &self,
        ran: &mut EndedStep,
        step: &Step,
        gpus: &[Gpu],
        context: Context<'_>,
    ) {
        if gpus.is_empty() || self.shared.cancel.is_cancelled() {
            return;
        }
        let has_failed = ran.ending != Ok(Ending::SUCCESS);
        let by_logs = || check::gpu_symptom(step.role, &context.to.folder, has_failed);
        let Some(symptom) = (has_failed && ran.is_overdue).then_some("timed out").or_else(by_logs)
        else {
            return;
        };
        (context.say)(Progress::Notice(format!("it {symptom}, so its GPUs are checked")));
        let mut health = self.check_gpus(gpus, step, context).await;
        if health == GpuHealth::Failed && context.gpu_trust == GpuTrust::CheckedFirst {
            health = GpuHealth::BrokenByTheJob;
        }
        ran.record.gpu_health = Some(health);
        match health {
            GpuHealth::Failed => {
                let withdrawn = text::list(&context.record.borrow().runner.withdrawn);
                ran.ending = Err(Fault::runner(format!(
                    "it {symptom} on {withdrawn}, which then failed its health check and was withdrawn; run `probegate doctor`"
                )));
            }
            GpuHealth::Unconfirmed => {
                ran.ending = Err(Fault::runner(format!(
                    "it {symptom} on {}, and then the health check failed; nothing is withdrawn, since that check has never passed in this target, whose image may be the cause: try another image, and run `probegate doctor`",
                    text::list(gpus.iter().map(|gpu| &gpu.render))
                )));
            }
            GpuHealth::Unknown => context.warn(Warning::GpusNotChecked { symptom }),
            GpuHealth::Passed | GpuHealth::BrokenByTheJob | GpuHealth::BrokenImage => {}
        }
    }

    /// Waits for the step's turn, and makes its sandbox. A job that is run again after a withdrawal
    /// takes only GPUs that pass the check, so that a second hang is known to be its own.
    pub(super) async fn take_turn(
        &self,
        step: &Step,
        context: Context<'_>,
    ) -> Result<(ReadySandbox, Turn<'_>), Fault> {
        if context.gpu_trust == GpuTrust::Assumed {
            return self.turns.take(&self.shared, context.sandboxes, step, context.say).await;
        }
        loop {
            let turn = self.turns.wait_for(&self.shared, step, context.say).await?;
            if self.check_gpus(&turn.lease.gpus, step, context).await != GpuHealth::Failed {
                return Ok((
                    ReadySandbox::new(context.sandboxes, step, &turn.lease.gpus).await?,
                    turn,
                ));
            }
        }
    }

    /// Checks each withdrawn GPU that these jobs could use. Every target does, as one image's failure
    /// says little.
    pub(super) async fn recheck_withdrawn(&self, setup: &Job, jobs: &[&Job], context: Context<'_>) {
        let pool = &self.turns.pool;
        // Other targets wait here, since they may need a GPU that this one restores.
        let _alone = self.health.rechecking.lock().await;
        let is_needed =
            |gpu: &Gpu| jobs.iter().flat_map(|job| job.work.needs()).any(|it| it.arch == gpu.arch);
        let mut due = pool.withdrawn_by_others();
        due.retain(is_needed);
        let like = main_step(setup, "");
        let recheck = async |gpu: &Gpu| {
            let Ok(Some(_lock)) = pool.locks.try_lock(gpu) else { return };
            (context.say)(Progress::Notice(format!("checking the withdrawn {}", gpu.render)));
            if self.check_gpu(gpu, &like, context).await == Answer::Healthy {
                self.restore(gpu, context);
            }
        };
        join_all(due.iter().map(recheck)).await;
    }

    fn restore(&self, gpu: &Gpu, context: Context) {
        match self.turns.pool.locks.restore(gpu) {
            Ok(()) => (context.say)(Progress::Notice(format!("{} is healthy again", gpu.render))),
            Err(error) => context.warn(Warning::GpuNotRestored {
                gpu: gpu.render.clone(),
                error: error.to_string(),
            }),
        }
    }
}
