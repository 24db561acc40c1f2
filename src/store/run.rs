//! Defines `run.json`, which holds a run's results. Every report is made from it, and `run_json`
//! writes and reads it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::ensure;
use serde::{Deserialize, Serialize};

use super::{GpuTally, GpuUse, Image, Provenance, Selection, Timings};
use crate::id::{CheckId, JobId};
use crate::median::median;
use crate::outcome::CheckResult;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Run {
    pub schema: u32,
    /// The release that wrote it. Near the top, where it marks the folder as a run's.
    pub probegate: String,
    pub name: String,
    pub evidence: Provenance,
    pub exit_code: u8,
    pub started: String,
    pub seconds: f64,
    #[serde(default)]
    pub notes_by_kind: Vec<Note>,
    pub replay: bool,
    pub partial: bool,
    /// The targets whose jobs ran under an emulator.
    #[serde(default)]
    pub emulated: BTreeSet<String>,
    pub sysroot: Option<PathBuf>,
    pub selection: Selection,
    pub suite_digest: Option<String>,
    /// `None` before schema 3, which stored only the suite's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expanded_suite_digest: Option<String>,
    pub source_digest: Option<String>,
    /// Of which source files were executable. `None` if an earlier release ran it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executables_digest: Option<String>,
    /// When its jobs ran, which a replay does not change. `None` before schema 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran: Option<Occasion>,
    #[serde(default)]
    pub git: Option<Checkout>,
    /// The suite's folder, from the source's.
    pub suite_folder: PathBuf,
    pub left_out: Vec<LeftOut>,
    /// The jobs that have left evidence.
    pub jobs: Vec<JobEntry>,
    /// There may be a million, so `run_json` writes them one by one.
    #[serde(skip)]
    pub checks: Vec<CheckResult>,
}

/// When a run's jobs ran, and as part of what. `merge` asks whether shards share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occasion {
    pub started: String,
    /// The CI service's id for the whole pipeline, as `NAME=VALUE`.
    pub ci_run: Option<String>,
}

/// Those of GitHub, GitLab, Buildkite, Azure and Jenkins.
const CI_RUN_IDS: [&str; 5] =
    ["GITHUB_RUN_ID", "CI_PIPELINE_ID", "BUILDKITE_BUILD_ID", "BUILD_BUILDID", "BUILD_TAG"];

impl Occasion {
    pub fn now() -> Self {
        let of_service = |name: &str| {
            let id = std::env::var(name).ok().filter(|id| !id.is_empty())?;
            Some(format!("{name}={id}"))
        };
        Self {
            started: humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string(),
            ci_run: CI_RUN_IDS.into_iter().find_map(of_service),
        }
    }
}

impl Run {
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes_by_kind.iter().map(|note| note.text.as_str())
    }

    pub fn occasion(&self) -> Occasion {
        self.ran.clone().unwrap_or(Occasion { started: self.started.clone(), ci_run: None })
    }
}

/// A week, so that no sum of times can overflow.
const MAX_MILLISECONDS: f64 = 7.0 * 24.0 * 3600.0 * 1000.0;

impl Timings {
    pub fn of(run: &Run) -> anyhow::Result<Self> {
        let mut times = BTreeMap::new();
        for entry in &run.jobs {
            // The time of a `setup` job includes its overhead.
            let overhead = if entry.id.is_setup() { 0.0 } else { entry.overhead };
            let time = ((entry.seconds + overhead) * 1000.0).min(MAX_MILLISECONDS) as u64;
            // A job that was blocked took no time, which says nothing of its next run.
            if time > 0 || entry.skipped.is_some() {
                // Of the shards that set a target up, the slowest had to fetch its image.
                let longest = times.entry(entry.id.clone()).or_insert(time);
                *longest = time.max(*longest);
            }
        }
        ensure!(
            run.evidence == Provenance::Live && times.keys().any(|id| !id.is_setup()),
            "no job ran in that run, so it has no times; name a merged run, or leave out --timings"
        );
        // A job that failed may have stopped early, so its time is only the least that it takes.
        let red: BTreeSet<_> =
            run.checks.iter().filter(|check| check.is_red()).map(CheckResult::job).collect();
        let mut green: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, &time) in times.iter().filter(|(id, _)| !red.contains(id)) {
            green.entry(id.name().to_owned()).or_default().push(time);
        }
        for (id, time) in times.iter_mut().filter(|(id, _)| red.contains(id)) {
            if let Some(elsewhere) = green.get_mut(id.name()).and_then(|times| median(times)) {
                *time = elsewhere.max(*time);
            }
        }
        Ok(Self(times))
    }
}

/// The state of the repository that holds the source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkout {
    pub commit: String,
    /// Whether the source had changes or new files; `None` if git would not say.
    pub dirty: Option<bool>,
}

impl std::fmt::Display for Checkout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.commit)?;
        f.write_str(match self.dirty {
            Some(false) => "",
            Some(true) => ", with uncommitted changes",
            None => ", perhaps with uncommitted changes",
        })
    }
}

/// What a reader must know before trusting the result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub kind: NoteKind,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NoteKind {
    /// What the jobs were given as their source.
    Source,
    Warning,
    /// How a `repro` differs from the run that it repeats.
    Differs,
    Merged,
    /// Follows from the suite and the selection.
    Planning,
    /// Follows from how the jobs were judged.
    Judging,
}

impl Note {
    pub fn new(kind: NoteKind, text: impl ToString) -> Self {
        Self { kind, text: text.to_string() }
    }

    pub fn warning(warning: &crate::warning::Warning) -> Self {
        Self::new(NoteKind::Warning, format!("warning: {warning}"))
    }

    /// It describes the evidence itself, so `replay` and `merge` keep it. They make the others anew.
    pub fn is_of_the_evidence(&self) -> bool {
        !matches!(self.kind, NoteKind::Planning | NoteKind::Judging)
    }
}

/// A check that this kind of run cannot decide.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftOut {
    pub id: CheckId,
    pub reason: String,
}

/// Finite numbers by name. The name of a time that we took ends in `_ns`.
pub type Measurements = BTreeMap<String, f64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobEntry {
    pub id: JobId,
    /// The path from the run folder. It is the id, unless several merged shards ran the job.
    pub folder: String,
    /// The digest of its `job.json`, which has the digests of its other files.
    pub digest: String,
    pub seconds: f64,
    /// Seconds spent on making, reading and removing its sandboxes, beyond `seconds`.
    #[serde(default)]
    pub overhead: f64,
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuUse>,
    /// The ROCm version that was found on its target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rocm: Option<String>,
    /// The HIP libraries that a probe loaded, if HIP's logs name them.
    #[serde(default, skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    pub hip: std::collections::BTreeSet<crate::trace::HipLibrary>,
    /// `None` if the release that wrote it kept none.
    #[serde(default)]
    pub measurements: Option<Measurements>,
    /// Why the job was found not to apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// For a probe with a trace: whether HIP's logs say which processes should have left one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_call: Option<bool>,
    /// For the `setup` of one shard of a merged run: the jobs that it set up the target for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<Vec<JobId>>,
}

impl GpuTally {
    pub fn of_jobs(jobs: &[JobEntry]) -> Vec<Self> {
        Self::of(jobs.iter().flat_map(|job| &job.gpus))
    }
}
