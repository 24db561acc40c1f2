//! Runs all the jobs of a plan, each after its target's `setup`. It has the [`Runner`] run each
//! attempt, asks `attempts` whether to retry, and sends progress and results to the `reporter` as
//! events.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::rc::Rc;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared, join_all};
use indexmap::IndexMap;

use super::attempts::{Attempts, Failure};
use super::context::Attempt;
use super::reporter::{Event, Events};
use super::results::JobResults;
use super::rounds::OnTarget;
use super::runner::Runner;
use super::setup::ReadyTarget;
use crate::backend::Destination;
use crate::id::Blocker;
use crate::outcome::{Cause, Fault, worst_cause};
use crate::plan::{Plan, Planned, served_by_target};
use crate::report::follow;
use crate::report::printer::Printer;
use crate::secrets::Originals;
use crate::store::{JobFolder, Record};
use crate::suite::Job;

pub struct Scheduler<'a> {
    pub plan: &'a Plan,
    pub runner: &'a Runner,
    pub out: &'a Path,
    pub retries: u32,
    pub events: &'a Events,
    /// Where jobs' output goes, if it is followed.
    pub follower: Option<Printer>,
}

/// A target's `setup` in progress. Its own jobs wait for it, as do the jobs whose baseline it is.
type Readying<'a> = Shared<LocalBoxFuture<'a, Result<Rc<ReadyTarget>, Fault>>>;

impl Scheduler<'_> {
    pub async fn run(&self) {
        let running = self.plan.jobs.iter().enumerate().filter(|(_, planned)| planned.runs());
        let (setups, jobs): (Vec<_>, Vec<_>) = running.partition(|(_, it)| it.job.id.is_setup());
        let setups: HashMap<_, _> = setups
            .into_iter()
            .map(|(index, planned)| (planned.job.id.target(), (index, planned)))
            .collect();
        let served = served_by_target(&self.plan.jobs);
        let readying =
            |name| self.ready(setups.get(name).copied(), &served[name]).boxed_local().shared();
        let targets: IndexMap<_, Readying> =
            self.plan.setups.keys().map(|name| (name.as_str(), readying(name.as_str()))).collect();
        let by_target = jobs.chunk_by(|(_, a), (_, b)| a.job.id.target() == b.job.id.target());
        let runs = join_all(by_target.map(|jobs| self.run_target(jobs, &targets)));
        // A baseline's target may have no job of its own here.
        tokio::join!(runs, join_all(targets.values().cloned()));
    }

    async fn run_target(&self, jobs: &[(usize, &Planned)], targets: &IndexMap<&str, Readying<'_>>) {
        let target_of = async |job: &Job| {
            targets[job.id.target()].clone().await.map_err(|fault| fault.blocking(Blocker::Setup))
        };
        // Before any of them starts, so that they queue in the plan's order.
        let target = target_of(&jobs[0].1.job).await;
        let run = async |&(index, planned): &(usize, &Planned)| {
            let work = async {
                let target = target.clone()?;
                let baseline = match planned.baseline() {
                    Some(job) => Some(target_of(job).await?),
                    None => None,
                };
                self.run_job(planned, &target, baseline.as_deref()).await
            };
            let results = unless_it_panics(work).await.flatten();
            let results = results.unwrap_or_else(|fault| JobResults::all_red(planned, fault));
            self.events.send(Event::Judged(index, results));
        };
        join_all(jobs.iter().map(run)).await;
    }

    async fn ready(
        &self,
        planned: Option<(usize, &Planned)>,
        jobs: &[&Job],
    ) -> Result<Rc<ReadyTarget>, Fault> {
        let target = unless_it_panics(self.set_up(planned, jobs)).await.flatten();
        if let Err(fault) = &target
            && let Some((index, planned)) = planned
        {
            self.events.send(Event::Judged(index, JobResults::all_red(planned, fault.clone())));
        }
        target.map(Rc::new).inspect(|target| self.runner.health.add_ready(target))
    }

    /// Where a job's evidence goes. `top` is the run folder, unless the job has no place there.
    fn destination(&self, job: &Job, top: &Path) -> Destination {
        let shared = &self.runner.shared;
        Destination {
            folder: JobFolder(top.join(job.id.to_string())),
            secrets: shared.secrets.clone(),
            originals: Originals::new(&shared.scratch),
            limits: self.runner.limits,
            follow: self.follower.as_ref().map(|printer| follow(printer, &job.id)),
        }
    }

    /// `planned` is the `setup` job's place in the plan. One with no check has none, and no folder.
    async fn set_up(
        &self,
        planned: Option<(usize, &Planned)>,
        jobs: &[&Job],
    ) -> Result<ReadyTarget, Fault> {
        let setup = jobs.first().and_then(|job| self.plan.setups.get(job.id.target()));
        let setup = setup.ok_or_else(|| Fault::internal("a target has no setup"))?;
        let say = |progress| self.events.send(Event::Progress(setup.id.clone(), progress));
        let mut attempts = Attempts::new(self.retries, &self.runner.shared.cancel);
        loop {
            let unplanned = self.runner.shared.scratch.join("unplanned");
            let to = self.destination(setup, if planned.is_some() { self.out } else { &unplanned });
            let attempt = Attempt { to: &to, say: &say, gpu_trust: attempts.gpu_trust() };
            let mut target = self.runner.set_up(setup, jobs, attempt).await;
            let record = attempts.add_to(target.record.clone());
            let results = match planned {
                Some((_, planned)) => JobResults::of_new(planned, record, &to).await,
                None => JobResults::default(),
            };
            let mut cause = worst_cause(&results.checks);
            if cause.is_none() && target.has_runner_fault() {
                cause = Some(Cause::Runner);
            }
            if !attempts.retry(Failure { cause, checks: &results.checks }, attempt).await {
                target.results.clone_from(&results.checks);
                if let Some((index, _)) = planned {
                    self.events.send(Event::Judged(index, results));
                }
                return Ok(target);
            }
        }
    }

    async fn run_job(
        &self,
        planned: &Planned,
        target: &ReadyTarget,
        baseline: Option<&ReadyTarget>,
    ) -> Result<JobResults, Fault> {
        let baseline =
            planned.baseline().zip(baseline).map(|(job, target)| OnTarget { job, target });
        let job = &planned.job;
        let mut attempts = Attempts::new(self.retries, &self.runner.shared.cancel);
        let say = |progress| self.events.send(Event::Progress(job.id.clone(), progress));
        let blocker = target.blocker(job);
        loop {
            let to = self.destination(job, self.out);
            let attempt = Attempt { to: &to, say: &say, gpu_trust: attempts.gpu_trust() };
            let record = match &blocker {
                Some(fault) => Record {
                    fault: Some(fault.clone()),
                    ..target.record_for(self.runner.record(job), job)
                },
                None => self.runner.run_job(OnTarget { job, target }, baseline, attempt).await,
            };
            let results = JobResults::of_new(planned, attempts.add_to(record), &to).await;
            let failure = Failure { cause: worst_cause(&results.checks), checks: &results.checks };
            if blocker.is_some() || !attempts.retry(failure, attempt).await {
                return Ok(results);
            }
        }
    }
}

/// A bug of ours in one job must not take the others' results with it.
async fn unless_it_panics<T>(work: impl Future<Output = T>) -> Result<T, Fault> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| Fault::internal("a panic"))
}

#[cfg(test)]
mod tests;
