//! Does the work of `probegate history`, which shows verdicts and measurements over stored runs and
//! gives no verdict of its own. This file reads the runs, and `tables` and `page` show them.

mod changes;
mod page;
mod red;
mod tables;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Serialize;

use crate::id::{CheckKind, CheckName, JobId};
use crate::outcome::Status;
use crate::plan::measured_entries;
use crate::store::{GpuTally, GpuUse, Image, Measurements, Provenance, Stored};

/// Of each list that the text and the page start with.
const MAX_LINES: usize = 30;

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct History {
    /// The format's version.
    schema: u32,
    /// The checks that are red now.
    red_now: Vec<red::RedNow>,
    /// The runs, with the earliest first.
    runs: Vec<PastRun>,
    /// The GPUs, with the most failures first.
    gpus: Vec<GpuTally>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PastRun {
    /// Its run folder.
    folder: String,
    /// As in `run.json`.
    name: String,
    /// As in `run.json`.
    started: String,
    /// As in `run.json`.
    exit_code: u8,
    /// As in `run.json`.
    evidence: Provenance,
    /// As in `run.json`.
    replay: bool,
    /// As in `run.json`.
    partial: bool,
    /// Its source's commit.
    commit: Option<String>,
    /// Its jobs.
    jobs: Vec<PastJob>,
    #[serde(skip)]
    gpu_uses: Vec<GpuUse>,
}

#[derive(Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
struct PastJob {
    /// The job.
    id: JobId,
    /// Its worst status.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    status: Status,
    /// Whether it ran on an emulator.
    emulated: bool,
    /// Its image.
    image: Option<Image>,
    /// Each check's status, by name.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    checks: IndexMap<String, Status>,
    /// Its measurements.
    measurements: Measurements,
    /// The command line changed its command or its variables, as `-- -k NAME` does.
    #[serde(skip)]
    is_narrowed: bool,
}

impl History {
    pub fn read(folders: &[PathBuf]) -> anyhow::Result<Self> {
        let folders = folders.iter().flat_map(|folder| crate::store::runs_in(folder));
        let mut runs: Vec<_> =
            folders.map(|folder| PastRun::read(&folder)).collect::<anyhow::Result<_>>()?;
        runs.sort_by(|a, b| a.started.cmp(&b.started));
        // A replay has the same jobs as the run that it judged again.
        let uses = runs.iter().filter(|run| !run.replay).flat_map(|run| &run.gpu_uses);
        let history = Self { schema: 1, red_now: Vec::new(), gpus: GpuTally::of(uses), runs };
        Ok(Self { red_now: history.find_red_now(), ..history })
    }

    /// A row of titles and one for each GPU, or nothing if no job failed on a GPU.
    fn gpu_table(&self) -> Vec<Vec<String>> {
        if self.gpus.iter().all(|tally| tally.failures == 0) {
            return Vec::new();
        }
        let titles = ["runner", "GPU", "jobs", "failures", "withdrawals"];
        let mut rows = vec![titles.map(String::from).to_vec()];
        for tally in &self.gpus {
            let mut row = vec![crate::text::line(&tally.runner), crate::text::line(&tally.gpu)];
            row.extend([tally.jobs, tally.failures, tally.withdrawals].map(|it| it.to_string()));
            rows.push(row);
        }
        rows
    }

    /// Each job, with its place among the runs wherever it was planned.
    fn by_job(&self) -> IndexMap<&JobId, Vec<(usize, &PastJob)>> {
        let mut all: IndexMap<_, Vec<_>> = IndexMap::new();
        for (place, run) in self.runs.iter().enumerate() {
            for job in &run.jobs {
                all.entry(&job.id).or_default().push((place, job));
            }
        }
        all
    }
}

impl PastRun {
    /// It reads `run.json` alone, unless an older release kept no measurements there.
    fn read(folder: &Path) -> anyhow::Result<Self> {
        let mut run = Stored::summary(folder)?;
        if run.jobs.iter().any(|entry| entry.measurements.is_none()) {
            run.jobs = measured_entries(&Stored::open(folder)?)?;
        }
        let gpu_uses = run.jobs.iter().flat_map(|entry| entry.gpus.clone()).collect();
        // Of a job that several shards ran, the first entry is the one that reports show.
        let mut entries: HashMap<_, _> =
            run.jobs.into_iter().rev().map(|entry| (entry.id.clone(), entry)).collect();
        let jobs = run.checks.chunk_by(|a, b| a.job() == b.job()).map(|checks| {
            let id = checks[0].job().clone();
            let entry = entries.remove(&id);
            PastJob {
                status: Status::of_all(checks),
                emulated: run.emulated.contains(id.target()),
                image: entry.as_ref().and_then(|entry| entry.image.clone()),
                checks: checks
                    .iter()
                    .map(|check| (check.name().to_owned(), check.verdict.status))
                    .collect(),
                measurements: entry.and_then(|entry| entry.measurements).unwrap_or_default(),
                is_narrowed: !run.selection.arguments.is_empty() || !run.selection.env.is_empty(),
                id,
            }
        });
        Ok(Self {
            jobs: jobs.collect(),
            gpu_uses,
            folder: folder.display().to_string(),
            name: run.name,
            started: run.started,
            exit_code: run.exit_code,
            evidence: run.evidence,
            replay: run.replay,
            partial: run.partial,
            commit: run.git.map(|checkout| checkout.commit),
        })
    }

    /// So a job that it lacks is no longer in the suite.
    fn has_every_job(&self) -> bool {
        !self.partial && self.jobs.iter().any(|job| !job.id.is_whole_run())
    }

    /// How it is less than a whole run on hardware.
    fn marks(&self, emulated: bool) -> String {
        let all = [
            (self.evidence == Provenance::Recorded, "recorded"),
            (emulated, "emulated"),
            (self.replay, "replay"),
            (self.partial, "partial"),
        ];
        let marks: Vec<_> =
            all.into_iter().filter(|&(applies, _)| applies).map(|(_, mark)| mark).collect();
        marks.join(" ")
    }

    fn own_marks(&self) -> String {
        self.marks(self.jobs.iter().any(|job| job.emulated))
    }

    fn verdict(&self) -> String {
        match self.exit_code {
            0 => "green".into(),
            code => format!("red (exit {code})"),
        }
    }

    fn red_checks(&self) -> String {
        crate::text::list(
            self.jobs
                .iter()
                .flat_map(|job| job.red_checks().map(|name| format!("{}/{name}", job.id))),
        )
    }
}

impl PastJob {
    /// Whether its result for this check is comparable with that of other runs. When only some tests
    /// ran, a green `exit` says nothing of the job as a whole.
    fn tells_of(&self, check: &str) -> bool {
        !self.is_narrowed || CheckName::parse(check).kind() == CheckKind::TestCase
    }

    fn red_checks(&self) -> impl Iterator<Item = &String> {
        self.checks.iter().filter(|(_, status)| status.is_red()).map(|(name, _)| name)
    }

    /// Its image's name, and enough of the id to tell when a tag has moved.
    fn image_label(&self) -> String {
        let label = |image: &Image| {
            format!("{} ({:.12})", image.name, image.id.trim_start_matches("sha256:"))
        };
        self.image.as_ref().map_or("no image".into(), label)
    }
}
