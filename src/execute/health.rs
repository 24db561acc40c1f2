//! Checks a GPU after a step hung on it, and withdraws it from every run on the machine if it fails.
//!
//! `step` calls this while it still holds the GPUs, and `scheduler` then moves the job to others.
//! The check runs in the job's own target, since the runner may have no ROCm. Nothing resets a GPU.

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
use crate::{check, text};

const DEFAULT_CHECK: &str = include_str!("health.sh");
/// A check's way to say that it cannot tell, as in Automake's tests.
const CANNOT_TELL: i64 = 77;
/// Beyond the check's own time limit: for making its sandbox, stopping it and removing it.
const SLACK: Duration = Duration::from_secs(30);

/// What the check said of one GPU.
enum Answer {
    Healthy,
    /// The text says how the check ended.
    Unhealthy(String),
    Unknown,
}

impl Runner {
    /// `like` is a step of the target, whose variables the check gets.
    async fn check_gpu(&self, gpu: &Gpu, like: &Step, context: Context<'_>) -> Answer {
        let HealthCheck { command, timeout } = &self.turns.sharing.health_check;
        let step = helper_step(like, command.as_deref().unwrap_or(DEFAULT_CHECK), *timeout);
        let gpus = std::slice::from_ref(gpu);
        // A process that waits on a hung GPU may outlive even SIGKILL.
        let checking = Box::pin(self.run_helper(&step, gpus, context));
        let ending = match tokio::time::timeout(timeout.0 + SLACK, checking).await {
            Ok(Ok(helper)) => helper.ending,
            Ok(Err(_)) => return Answer::Unknown,
            Err(_) => Ending::Timeout,
        };
        match ending {
            Ending::SUCCESS => Answer::Healthy,
            Ending::Code(CANNOT_TELL) => Answer::Unknown,
            ending if ending.is_failure_to_start() => Answer::Unknown,
            ending => Answer::Unhealthy(format!("its health check ended in {ending}")),
        }
    }

    /// Checks GPUs that the caller holds, and withdraws those that fail.
    async fn check_gpus(&self, gpus: &[Gpu], like: &Step, context: Context<'_>) -> GpuHealth {
        let answers = join_all(gpus.iter().map(|gpu| self.check_gpu(gpu, like, context))).await;
        let mut health = GpuHealth::Passed;
        for (gpu, answer) in gpus.iter().zip(answers) {
            match answer {
                Answer::Unhealthy(why) => {
                    self.withdraw(gpu, &why, context);
                    health = GpuHealth::Failed;
                }
                Answer::Unknown if health == GpuHealth::Passed => health = GpuHealth::Unknown,
                Answer::Unknown | Answer::Healthy => {}
            }
        }
        health
    }

    fn withdraw(&self, gpu: &Gpu, why: &str, context: Context) {
        let job = context.record.borrow().id.clone();
        if let Err(error) = self.turns.pool.withdraw(gpu, &format!("{why}, in {job}")) {
            context.warn(format!(
                "other runs were not told that {} is withdrawn: {error}",
                gpu.render
            ));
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
        let symptom = match ran.ending {
            Ok(Ending::SUCCESS) => return,
            _ if ran.is_overdue => "timed out",
            _ if check::shows_gpu_fault(step.role, &context.to.folder) => "met a GPU fault",
            _ => return,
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
            GpuHealth::Unknown => context.warn(format!(
                "it {symptom}, and its GPUs could not be checked; add PyTorch or rocminfo to the target, or pass a --health-check that runs there"
            )),
            GpuHealth::Passed | GpuHealth::BrokenByTheJob => {}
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

    /// Gives each withdrawn GPU that these jobs could use one chance in a run to pass the check.
    pub(super) async fn recheck_withdrawn(&self, setup: &Job, jobs: &[&Job], context: Context<'_>) {
        let pool = &self.turns.pool;
        // Other targets wait here, since they may need a GPU that this one restores.
        let mut rechecked = self.rechecked.lock().await;
        let is_needed =
            |gpu: &Gpu| jobs.iter().flat_map(|job| job.work.needs()).any(|it| it.arch == gpu.arch);
        let mut due = pool.withdrawn_by_others();
        due.retain(|gpu| is_needed(gpu) && !rechecked.contains(&gpu.render));
        let like = main_step(setup, "");
        let recheck = async |gpu: &Gpu| {
            let _lock = pool.locks.try_lock(gpu).ok()??;
            (context.say)(Progress::Notice(format!("checking the withdrawn {}", gpu.render)));
            match self.check_gpu(gpu, &like, context).await {
                Answer::Unknown => return None,
                Answer::Unhealthy(_) => {}
                Answer::Healthy => self.restore(gpu, context),
            }
            Some(gpu.render.clone())
        };
        let answered = join_all(due.iter().map(recheck)).await;
        rechecked.extend(answered.into_iter().flatten());
    }

    fn restore(&self, gpu: &Gpu, context: Context) {
        match self.turns.pool.locks.restore(gpu) {
            Ok(()) => (context.say)(Progress::Notice(format!("{} is healthy again", gpu.render))),
            Err(error) => context.warn(format!("{} could not be restored: {error}", gpu.render)),
        }
    }
}
