//! Runs a plan's jobs, each target's after its `setup`, and sends word of them as events.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc::UnboundedSender;

use super::ledger::Judged;
use crate::check;
use crate::evidence::{Folder, Record};
use crate::outcome::{Cause, CheckResult, Fault};
use crate::plan::{Plan, Planned};
use crate::runtime::{Progress, Runtime, blocking, recorded};

pub enum Event {
    Progress(String, Progress),
    /// The plan's nth job is done.
    Judged(usize, Judged),
}

pub struct Scheduler<'a> {
    pub plan: &'a Plan,
    pub out: PathBuf,
    pub retries: u32,
    pub events: UnboundedSender<Event>,
}

impl Scheduler<'_> {
    fn send(&self, event: Event) {
        // The listener outlives every job but those that are abandoned after a signal.
        let _ = self.events.send(event);
    }

    fn folder(&self, planned: &Planned) -> Folder {
        Folder(self.out.join(planned.job.id()))
    }

    fn runnable(&self) -> Vec<(usize, &Planned)> {
        self.plan
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, planned)| planned.job.skip.is_none())
            .collect()
    }

    /// Seals and judges a job's evidence, off the thread that serves the running jobs.
    async fn judge(&self, planned: &Planned, mut record: Record) -> Judged {
        let (job, folder) = (planned.job.clone(), self.folder(planned));
        let judged = blocking(move || match folder.seal(&mut record) {
            Ok(digest) => Ok(Judged::new(&job, &record, &folder, job.id(), digest)),
            Err(error) => Err(Fault::runner(format!(
                "cannot write the evidence in {}: {error}",
                folder.0.display()
            ))),
        });
        judged.await.flatten().unwrap_or_else(|fault| {
            let checks = planned
                .checks
                .iter()
                .map(|name| CheckResult::new(&planned.job.id(), name, fault.clone()));
            Judged { checks: checks.collect(), ..Judged::default() }
        })
    }

    /// Takes each job's recording from under `base`.
    pub async fn recorded(self, base: &Path) {
        let take = async |(index, planned): (usize, &Planned)| {
            let record = recorded::take(&planned.job, base, &self.folder(planned));
            Event::Judged(index, self.judge(planned, record).await)
        };
        stream::iter(self.runnable())
            .map(take)
            .buffered(4)
            .for_each(async |event| self.send(event))
            .await;
    }

    pub async fn live(self, runtime: &Runtime) {
        let jobs = self.runnable();
        join_all(
            jobs.chunk_by(|a, b| a.1.job.target == b.1.job.target)
                .map(|own| self.target(runtime, own)),
        )
        .await;
    }

    async fn target(&self, runtime: &Runtime, mut jobs: &[(usize, &Planned)]) {
        let (mut setup, mut results, mut setup_folder) = (None, Vec::new(), Folder(PathBuf::new()));
        if let Some((&(index, planned), rest)) =
            jobs.split_first().filter(|(first, _)| first.1.job.setup().is_some())
        {
            (jobs, setup_folder) = (rest, self.folder(planned));
            let needing: Vec<_> = jobs.iter().map(|(_, planned)| &planned.job).collect();
            let say = |progress| self.send(Event::Progress(planned.job.id(), progress));
            let set_up = async || runtime.set_up(&planned.job, &needing, &setup_folder, &say).await;
            let (record, judged) = self.attempts(runtime, planned, set_up).await;
            (setup, results) = (Some(record), judged.checks.clone());
            self.send(Event::Judged(index, judged));
        }
        let run = async |&(index, planned): &(usize, &Planned)| {
            let fresh = || runtime.record(&planned.job, setup.as_ref());
            let say = |progress| self.send(Event::Progress(planned.job.id(), progress));
            let run = async || {
                let mut record = fresh();
                runtime.run(&mut record, &setup_folder, &self.folder(planned), &say).await;
                record
            };
            let judged = match setup
                .as_ref()
                .and_then(|record| check::blocker(record, &results, &planned.job))
            {
                Some(fault) => self.judge(planned, Record { fault: Some(fault), ..fresh() }).await,
                None => self.attempts(runtime, planned, run).await.1,
            };
            self.send(Event::Judged(index, judged));
        };
        join_all(jobs.iter().map(run)).await;
    }

    /// Runs a job, and again while the runner alone is to blame and retries remain.
    async fn attempts(
        &self,
        runtime: &Runtime,
        planned: &Planned,
        run: impl AsyncFn() -> Record,
    ) -> (Record, Judged) {
        let mut attempts = Vec::new();
        loop {
            let record = Record { attempts: attempts.clone(), ..run().await };
            let judged = self.judge(planned, record.clone()).await;
            let cause = judged.checks.iter().filter_map(|check| check.verdict.cause).max();
            if cause != Some(Cause::Runner)
                || attempts.len() >= self.retries as usize
                || runtime.pause_before_retry().await.is_err()
                || set_aside(&self.folder(planned), attempts.len() + 1).is_err()
            {
                return (record, judged);
            }
            let red = judged.checks.iter().filter(|check| check.is_red());
            let red: BTreeMap<_, _> =
                red.map(|check| (check.name().to_owned(), check.verdict.message.clone())).collect();
            let why = judged
                .checks
                .iter()
                .find(|check| check.is_red())
                .map_or("", |check| &check.verdict.message);
            let news = format!("attempt {} failed, so it is retried: {why}", attempts.len() + 1);
            self.send(Event::Progress(planned.job.id(), Progress::Notice(news)));
            attempts.push(red);
        }
    }
}

/// Keeps a failed attempt's evidence, apart from the next one's.
fn set_aside(folder: &Folder, attempt: usize) -> std::io::Result<()> {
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
