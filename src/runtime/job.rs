//! A probe or a gate, from waiting for its turn to its evidence on disk.

use std::time::Instant;

use tokio::sync::SemaphorePermit;

use super::sandbox::Sandbox;
use super::script::{self, Step};
use super::unpack::Unpacker;
use super::{Progress, Runtime, Say};
use crate::evidence::{Ending, Folder, HELP, Record, Source, canary_folder};
use crate::host::Lease;
use crate::outcome::Fault;
use crate::profiler;
use crate::suite::{Job, Need};

/// A job's turn to run, and its GPUs.
pub(super) struct Turn<'a> {
    lease: Lease,
    _permits: [SemaphorePermit<'a>; 2],
}

impl Runtime {
    /// A record with what this runner and the target's `setup` are known to be.
    pub fn record(&self, job: &Job, setup: Option<&Record>) -> Record {
        Record {
            image: setup.and_then(|setup| setup.image.clone()),
            rocm: setup.and_then(|setup| setup.rocm.clone()),
            profiler: setup.and_then(|setup| setup.profiler.clone()),
            driver: self.site.machine.driver(),
            source_digest: Some(self.source_digest()),
            ..Record::new(job.id(), Source::Live, job.work.clone())
        }
    }

    /// Runs the record's work, and fills in the record. `setup` is its target's setup folder.
    pub async fn run(&self, record: &mut Record, setup: &Folder, folder: &Folder, say: Say<'_>) {
        let help = setup.text(HELP).unwrap_or_default();
        let result = match record
            .work
            .profile
            .as_ref()
            .and_then(|profile| profiler::missing_flag(profile, &help))
        {
            Some(flag) => Err(Fault::workload(format!(
                "this probe needs {flag}, which the target's rocprofv3 does not have; use a newer ROCm, or skip it here"
            ))),
            None => self.run_steps(record, folder, say).await,
        };
        self.note(record, result);
    }

    pub(super) fn note(&self, record: &mut Record, result: Result<(), Fault>) {
        record.fault = result
            .err()
            .map(|fault| Fault { message: self.secrets.strike(&fault.message), ..fault });
    }

    async fn run_steps(
        &self,
        record: &mut Record,
        folder: &Folder,
        say: Say<'_>,
    ) -> Result<(), Fault> {
        let (mut sandbox, turn) =
            self.take_turn(record, Step::Main, record.work.gpu.clone(), say).await?;
        let vram = |mut gpu: crate::host::Gpu| {
            gpu.vram_used_percent = self.site.machine.vram_used_percent(&gpu.render);
            gpu
        };
        record.gpus = turn.lease.gpus.iter().cloned().map(vram).collect();
        say(Progress::Notice("running".into()));
        let began = Instant::now();
        let mut result =
            sandbox.run(self, record, folder, "").await.map(|ending| record.ending = Some(ending));
        record.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        if result.is_ok() {
            result = self.follow_up(record, folder, &turn.lease, say).await;
        }
        // The next job can start while this one's files are copied out.
        drop(turn);
        let collected = self.collect(&sandbox, record, folder).await;
        sandbox.remove(record).await;
        result.and(collected)
    }

    /// Readies a sandbox, and waits for a slot and for GPUs.
    pub(super) async fn take_turn(
        &self,
        record: &mut Record,
        step: Step,
        need: Option<Need>,
        say: Say<'_>,
    ) -> Result<(Sandbox, Turn<'_>), Fault> {
        let readied = self
            .unless_interrupted(async { self.readied.acquire().await.map_err(Fault::runner) })
            .await?;
        let lease_now =
            || need.as_ref().map_or(Some(Lease::default()), |need| self.pool.take_now(need));
        let at_once = self.slots.try_acquire().ok().and_then(|slot| Some((slot, lease_now()?)));
        let guess = match (&at_once, &need) {
            (Some((_, lease)), _) => lease.gpus.clone(),
            (None, Some(need)) => self.pool.guess(need, self.parallel == 1),
            (None, None) => Vec::new(),
        };
        let mut sandbox = Sandbox::create(self, record, step, &guess).await?;
        let wait = async {
            if let Some(turn) = at_once {
                return Ok(turn);
            }
            let slot = self.slots.acquire().await.map_err(Fault::runner)?;
            let Some(need) = &need else { return Ok((slot, Lease::default())) };
            Ok((slot, self.pool.take(need, &guess, |text| say(Progress::Notice(text))).await?))
        };
        let (slot, lease) = match self.unless_interrupted(wait).await {
            Ok(turn) => turn,
            Err(fault) => {
                sandbox.remove(record).await;
                return Err(fault);
            }
        };
        if lease.gpus != guess {
            sandbox.remove(record).await;
            sandbox = Sandbox::create(self, record, step, &lease.gpus).await?;
        }
        Ok((sandbox, Turn { lease, _permits: [slot, readied] }))
    }

    /// The runs that put the first in context: a failed probe with no profiler, or each canary.
    async fn follow_up(
        &self,
        record: &mut Record,
        folder: &Folder,
        lease: &Lease,
        say: Say<'_>,
    ) -> Result<(), Fault> {
        let again = async |record: &mut Record, step, logs: &str| {
            let mut sandbox = Sandbox::create(self, record, step, &lease.gpus).await?;
            let ending = sandbox.run(self, record, folder, &format!("{logs}/")).await;
            sandbox.remove(record).await;
            ending
        };
        if record.work.profile.is_some() && record.ending != Some(Ending::Code(0)) {
            say(Progress::Notice("failed; running it once without the profiler".into()));
            match again(record, Step::Unprofiled, "unprofiled").await {
                Ok(ending) => record.unprofiled = Some(ending),
                Err(fault) => record
                    .warnings
                    .push(format!("it could not be tried without the profiler: {fault}")),
            }
        }
        if matches!(record.ending, Some(Ending::Code(_))) {
            for (index, path) in record.work.canaries.clone().keys().enumerate() {
                say(Progress::Status(format!("canary {path}")));
                let ending = again(record, Step::Canary(index), &canary_folder(index)).await?;
                record.canaries.push(ending);
            }
        }
        Ok(())
    }

    pub(super) fn unpacker(&self, folder: &Folder) -> Unpacker {
        Unpacker {
            folder: folder.0.clone(),
            secrets: self.secrets.clone(),
            cap: self.limits.evidence,
        }
    }

    async fn collect(
        &self,
        sandbox: &Sandbox,
        record: &mut Record,
        folder: &Folder,
    ) -> Result<(), Fault> {
        let unpacker = self.unpacker(folder);
        if record.work.profile.is_some() {
            return sandbox
                .fetch("probegate/out", move |tar| unpacker.out(tar, &script::FILES))
                .await;
        }
        self.uninterrupted()?;
        let (manifest, outputs) = (self.snapshot.manifest.clone(), record.work.outputs.clone());
        record.changed = Some(
            sandbox
                .fetch("workspace", move |tar| unpacker.workspace(tar, &manifest, &outputs))
                .await?,
        );
        Ok(())
    }

    /// Opens an interactive shell where the record's work would run, and returns its exit status.
    pub async fn shell(&self, record: &mut Record, say: Say<'_>) -> Result<i64, Fault> {
        let (mut sandbox, _turn) =
            self.take_turn(record, Step::Shell, record.work.gpu.clone(), say).await?;
        let status = self.unless_interrupted(sandbox.shell()).await;
        sandbox.remove(record).await;
        status
    }
}
