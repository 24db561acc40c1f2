//! `run.json`, from which every report is made.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{GpuUse, Image, Provenance, Selection};
use crate::id::{CheckId, JobId};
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
    /// The texts of `notes_by_kind`.
    pub notes: Vec<String>,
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
    pub source_digest: Option<String>,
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

    pub fn warning(text: impl std::fmt::Display) -> Self {
        Self::new(NoteKind::Warning, format!("warning: {text}"))
    }

    /// It holds of the evidence itself, so `replay` and `merge` keep it. The others they make anew.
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
    /// From the run folder. It is the id, but for a job that several merged shards ran.
    pub folder: String,
    /// Of its `job.json`, which has those of its other files.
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
    /// `None` if the release that wrote it kept none.
    #[serde(default)]
    pub measurements: Option<Measurements>,
    /// Why the job was found not to apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// For a probe with a trace: whether HIP's logs say which processes should have left one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub roll_call: Option<bool>,
    /// For the `setup` of one shard of a merged run: the jobs that it readied the target for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub served: Option<Vec<JobId>>,
}
