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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Run {
    /// The format's version.
    pub schema: u32,
    /// The release that wrote it.
    // Near the top, where it marks the folder as a run's.
    pub probegate: String,
    /// The suite's name.
    pub name: String,
    /// Whether the jobs ran, or their recordings were judged.
    pub evidence: Provenance,
    /// The run's exit code.
    pub exit_code: u8,
    /// When it started.
    pub started: String,
    /// How long it took.
    pub seconds: f64,
    /// What the reports say about the whole run.
    #[serde(default)]
    pub notes_by_kind: Vec<Note>,
    /// Whether it judged stored evidence again.
    pub replay: bool,
    /// Whether it covers only part of the suite.
    pub partial: bool,
    /// The targets whose jobs ran under an emulator.
    #[serde(default)]
    pub emulated: BTreeSet<String>,
    /// The folder that `--sysroot` named.
    pub sysroot: Option<PathBuf>,
    /// What the command line chose, such as `only`, `tags`, `images`, `shard`, `split`, `runtime`, `vars`
    /// and `no_cache`.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub selection: Selection,
    #[cfg_attr(test, schemars(skip))]
    pub suite_digest: Option<String>,
    /// `None` before schema 3, which stored only the suite's text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(skip))]
    pub expanded_suite_digest: Option<String>,
    /// The digest of the source.
    pub source_digest: Option<String>,
    /// The digest of which source files were executable.
    // `None` before schema 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub executables_digest: Option<String>,
    /// When its jobs ran, which a replay does not change.
    // `None` before schema 3.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ran: Option<Occasion>,
    /// The source's repository.
    #[serde(default)]
    pub git: Option<Checkout>,
    /// The suite's folder, from the source's.
    #[cfg_attr(test, schemars(skip))]
    pub suite_folder: PathBuf,
    /// The checks that this kind of run cannot decide.
    pub left_out: Vec<LeftOut>,
    /// The jobs that have left evidence.
    pub jobs: Vec<JobEntry>,
    /// There may be a million, so `run_json` writes them one by one.
    #[serde(skip)]
    pub checks: Vec<CheckResult>,
}

/// When a run's jobs ran, and as part of what. `merge` asks whether shards share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Occasion {
    /// When the jobs started.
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Checkout {
    /// Its commit.
    pub commit: String,
    /// Whether it had changes or new files; `None` if git would not say.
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Note {
    /// What it is about.
    pub kind: NoteKind,
    /// What it says.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[cfg_attr(test, derive(schemars::JsonSchema))]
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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LeftOut {
    /// The check.
    pub id: CheckId,
    /// Why it is left out.
    pub reason: String,
}

/// Finite numbers by name. The name of a time that we took ends in `_ns`.
pub type Measurements = BTreeMap<String, f64>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobEntry {
    /// The job.
    pub id: JobId,
    /// Its path from the run folder.
    // It is the id, unless several merged shards ran the job.
    pub folder: String,
    /// The digest of its `job.json`, which has the digests of its other files.
    #[cfg_attr(test, schemars(skip))]
    pub digest: String,
    /// The time that its commands took.
    pub seconds: f64,
    /// The further seconds that its sandboxes took.
    #[serde(default)]
    pub overhead: f64,
    /// Its warnings.
    pub warnings: Vec<String>,
    /// The image that it ran in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The GPUs that it used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gpus: Vec<GpuUse>,
    /// The ROCm version that was found on its target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rocm: Option<String>,
    /// The HIP libraries that a probe loaded, if HIP's logs name them.
    #[serde(default, skip_serializing_if = "std::collections::BTreeSet::is_empty")]
    pub hip: std::collections::BTreeSet<crate::trace::HipLibrary>,
    /// Its [measurements](../run-folders.md#measurements).
    // `None` if the release that wrote it kept none.
    #[serde(default)]
    pub measurements: Option<Measurements>,
    /// Why it did not apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// For a probe with a trace: whether HIP's logs say which processes should have left one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(skip))]
    pub roll_call: Option<bool>,
    /// For the `setup` of one shard of a merged run: the jobs that it set up the target for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(skip))]
    pub served: Option<Vec<JobId>>,
}

impl GpuTally {
    pub fn of_jobs(jobs: &[JobEntry]) -> Vec<Self> {
        Self::of(jobs.iter().flat_map(|job| &job.gpus))
    }
}
