//! Readies a target: its image, and what that holds.

use std::time::{Duration, Instant};

use super::docker::tag;
use super::logs::Log;
use super::script::{self, PROFILER_VERSION, ROCM_VERSION, Step};
use super::{Runtime, Say};
use crate::check;
use crate::evidence::{BUILD_LOG, Folder, Image, Record};
use crate::outcome::Fault;
use crate::profiler;
use crate::suite::{Job, Origin, Time};
use crate::text;

const BUILD_TIMEOUT: Time = Time(Duration::from_secs(2 * 3600));

impl Runtime {
    /// Runs a `setup` job for `jobs`, and returns its record.
    pub async fn set_up(&self, job: &Job, jobs: &[&Job], folder: &Folder, say: Say<'_>) -> Record {
        let mut record = Record {
            gpus: self.pool.gpus.clone(),
            no_gpus: self.no_gpus.clone(),
            ..self.record(job, None)
        };
        let began = Instant::now();
        let result = self.ready(job, jobs, &mut record, folder, say).await;
        record.seconds = began.elapsed().as_millis() as f64 / 1000.0;
        self.note(&mut record, result);
        record
    }

    async fn ready(
        &self,
        job: &Job,
        jobs: &[&Job],
        record: &mut Record,
        folder: &Folder,
        say: Say<'_>,
    ) -> Result<(), Fault> {
        let unmet = |job: &Job| check::unmet(record, job.work.gpu.as_ref()?);
        // An image is tens of gigabytes, so none is fetched for a target that can run nothing.
        if let Some(fault) = jobs
            .iter()
            .map(|job| unmet(job))
            .collect::<Option<Vec<_>>>()
            .and_then(|mut all| all.pop())
        {
            return Err(fault.blocking("setup/gpu"));
        }
        let need = job.work.gpu.clone().filter(|_| unmet(job).is_none());
        record.image = self.unless_interrupted(self.image(job, folder, say)).await?;
        if need.is_none() && job.setup().is_none_or(|setup| setup.rocm.is_none()) {
            return Ok(());
        }
        let (mut sandbox, turn) =
            self.take_turn(record, Step::Inspect { profiler: need.is_some() }, need, say).await?;
        let ending = sandbox.run(self, record, folder, "").await;
        drop(turn);
        let unpacker = self.unpacker(folder);
        let fetched =
            sandbox.fetch("probegate/out", move |tar| unpacker.out(tar, &script::FILES)).await;
        sandbox.remove(record).await;
        record.ending = Some(ending?);
        let short = |text: &str| text::line(&text::clip(text.trim(), 100));
        record.rocm = folder.text(ROCM_VERSION).ok().map(|text| short(&text));
        record.profiler = folder
            .text(PROFILER_VERSION)
            .ok()
            .and_then(|text| profiler::version(&text))
            .map(|v| short(&v));
        fetched
    }

    async fn image(
        &self,
        job: &Job,
        folder: &Folder,
        say: Say<'_>,
    ) -> Result<Option<Image>, Fault> {
        Ok(Some(match &job.work.origin {
            Origin::Host => return Ok(None),
            Origin::Image(name) => {
                Image { id: self.engine().await?.pull(name, say).await?, name: name.clone() }
            }
            Origin::Build(build) => {
                let (engine, name) = (self.engine().await?, tag(&job.target, build));
                let mut log =
                    Log::create(folder.join(BUILD_LOG), self.limits.log.0, &self.secrets)?;
                let (context, limit) =
                    (self.site.folder.join(&build.context), build.timeout.unwrap_or(BUILD_TIMEOUT));
                let built = tokio::time::timeout(
                    limit.0,
                    engine.build(&name, build, context, &mut log, say),
                )
                .await;
                log.finish()?;
                let late = |_| {
                    Fault::workload(format!("the build took over {limit}; raise build.timeout"))
                };
                Image { id: built.map_err(late)??, name }
            }
        }))
    }
}
