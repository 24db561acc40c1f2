//! Runs a plan's jobs, each target's after its `setup`, and sends word of them as events.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture, Shared, join_all};
use indexmap::IndexMap;

use super::job::Runner;
use super::reporter::{Event, Events};
use super::results::JobResults;
use super::rounds::OnTarget;
use super::setup::ReadyTarget;
use crate::backend::{Destination, Progress, Sandboxes};
use crate::id::Blocker;
use crate::outcome::{Cause, Fault, worst_cause};
use crate::plan::{Plan, Planned, served_by_target};
use crate::report::follow;
use crate::report::printer::Printer;
use crate::secrets::Originals;
use crate::store::{JobFolder, Record};
use crate::suite::Job;

/// Gives a passing fault a moment to pass.
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// For each attempt that failed, its red checks' messages by name.
type Attempts = Vec<BTreeMap<String, String>>;

pub struct Scheduler<'a> {
    pub plan: &'a Plan,
    pub runner: &'a Runner,
    /// Gives the sandboxes of the target that has this `setup` job.
    pub sandboxes: &'a dyn Fn(&Job) -> Box<dyn Sandboxes>,
    pub out: &'a Path,
    pub retries: u32,
    pub events: &'a Events,
    /// Where jobs' output goes, if it is followed.
    pub follower: Option<Printer>,
}

/// A target's readying, which its own jobs and those that it is the baseline of all wait for.
type Readying<'a> = Shared<LocalBoxFuture<'a, Result<Rc<ReadyTarget>, Fault>>>;

impl Scheduler<'_> {
    pub async fn run(&self) {
        let running = self.plan.jobs.iter().enumerate().filter(|(_, planned)| planned.runs());
        let (setups, jobs): (Vec<_>, Vec<_>) = running.partition(|(_, it)| it.job.id.is_setup());
        let setups: HashMap<_, _> =
            setups.into_iter().map(|setup| (setup.1.job.id.target(), setup)).collect();
        let served = served_by_target(&self.plan.jobs);
        let readying =
            |name| self.ready(setups.get(name).copied(), &served[name]).boxed_local().shared();
        let targets: IndexMap<_, Readying> =
            self.plan.setups.keys().map(|name| (name.as_str(), readying(name.as_str()))).collect();
        let by_target = jobs.chunk_by(|a, b| a.1.job.id.target() == b.1.job.id.target());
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
                let baseline =
                    OptionFuture::from(planned.baseline().map(&target_of)).await.transpose()?;
                self.run_job(planned, &target, baseline.as_deref()).await
            };
            let results = unless_it_panics(work).await.flatten();
            self.events.send(Event::Judged(
                index,
                results.unwrap_or_else(|fault| JobResults::all_red(planned, fault)),
            ));
        };
        join_all(jobs.iter().map(run)).await;
    }

    async fn ready(
        &self,
        planned: Option<(usize, &Planned)>,
        jobs: &[&Job],
    ) -> Result<Rc<ReadyTarget>, Fault> {
        let target = unless_it_panics(self.set_up(planned, jobs)).await.flatten();
        if let (Err(fault), Some((index, planned))) = (&target, planned) {
            self.events.send(Event::Judged(index, JobResults::all_red(planned, fault.clone())));
        }
        target.map(Rc::new)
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
        let mut attempts = Attempts::new();
        loop {
            let unplanned = self.runner.shared.scratch.join("unplanned");
            let to = self.destination(setup, if planned.is_some() { self.out } else { &unplanned });
            let mut target =
                self.runner.set_up(setup, jobs, (self.sandboxes)(setup), &to, &say).await;
            let record = Record { attempts: attempts.clone(), ..target.record.clone() };
            let results = match planned {
                Some((_, planned)) => JobResults::of_new(planned, record, &to).await,
                None => JobResults::default(),
            };
            let cause =
                worst_cause(&results.checks).or(target.has_runner_fault().then_some(Cause::Runner));
            if !self.retry(setup, cause, &results, &to.folder, &mut attempts).await {
                target.results.clone_from(&results.checks);
                planned.into_iter().zip([results]).for_each(|((index, _), results)| {
                    self.events.send(Event::Judged(index, results))
                });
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
        let (job, mut attempts) = (&planned.job, Attempts::new());
        let say = |progress| self.events.send(Event::Progress(job.id.clone(), progress));
        let blocker = target.blocker(job);
        loop {
            let to = self.destination(job, self.out);
            let record = match &blocker {
                Some(fault) => Record {
                    fault: Some(fault.clone()),
                    ..target.record_for(self.runner.record(job), job)
                },
                None => self.runner.run_job(OnTarget { job, target }, baseline, &to, &say).await,
            };
            let results =
                JobResults::of_new(planned, Record { attempts: attempts.clone(), ..record }, &to)
                    .await;
            if blocker.is_some()
                || !self
                    .retry(job, worst_cause(&results.checks), &results, &to.folder, &mut attempts)
                    .await
            {
                return Ok(results);
            }
        }
    }

    /// Gets ready for another attempt, if the runner alone is to blame and retries remain.
    async fn retry(
        &self,
        job: &Job,
        cause: Option<Cause>,
        results: &JobResults,
        folder: &JobFolder,
        attempts: &mut Attempts,
    ) -> bool {
        let pause = self.runner.shared.cancel.run_until_cancelled(tokio::time::sleep(RETRY_PAUSE));
        if cause != Some(Cause::Runner)
            || attempts.len() >= self.retries as usize
            || pause.await.is_none()
            || set_aside(folder, attempts.len() + 1).is_err()
        {
            return false;
        }
        let red = || results.checks.iter().filter(|check| check.is_red());
        let why = red()
            .next()
            .map_or("the control of `exit` could not run", |check| &check.verdict.message);
        let news = format!("attempt {} failed, so it is retried: {why}", attempts.len() + 1);
        self.events.send(Event::Progress(job.id.clone(), Progress::Notice(news)));
        attempts.push(
            red().map(|check| (check.name().to_owned(), check.verdict.message.clone())).collect(),
        );
        true
    }
}

/// A bug of ours in one job must not take the others' results with it.
async fn unless_it_panics<T>(work: impl Future<Output = T>) -> Result<T, Fault> {
    AssertUnwindSafe(work).catch_unwind().await.map_err(|_| Fault::internal("a panic"))
}

/// Keeps a failed attempt's evidence, apart from the next one's.
fn set_aside(folder: &JobFolder, attempt: usize) -> std::io::Result<()> {
    let aside = folder.join(format!("attempt-{attempt}"));
    std::fs::create_dir_all(&aside)?;
    for entry in folder.0.read_dir()? {
        let name = entry?.file_name();
        if !name.as_encoded_bytes().starts_with(b"attempt-") {
            std::fs::rename(folder.join(&name), aside.join(&name))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
