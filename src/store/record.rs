//! `job.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ending, FileKind, Role, SCHEMA, StepRecord, StoredWork};
use crate::id::JobId;
use crate::machine::Gpu;
use crate::outcome::Fault;
use crate::suite::Job;

/// Where evidence came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Provenance {
    #[default]
    Live,
    Recorded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub id: String,
}

/// How a command that must fail ended on the job's target, when it was run as the job is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitControl {
    Ended(Ending),
    NotRun(Fault),
}

/// One source file that was read back from the job, changed or not, to show that a change to it
/// would be seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub path: String,
    /// Its digests.
    pub before: String,
    pub after: Option<String>,
}

/// How the evidence was judged before secrets were struck from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unmasked {
    /// The suite that judged it.
    pub suite_digest: String,
    /// The checks that did not hold.
    pub failed: Vec<String>,
}

/// The job that took turns with a probe. Its steps are among the probe's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaselineRecord {
    pub id: JobId,
    pub image: Option<Image>,
    pub work: StoredWork,
    /// Why the rounds did not start, or broke off.
    pub fault: Option<Fault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub schema: u32,
    pub id: JobId,
    pub evidence: Provenance,
    pub work: StoredWork,
    #[serde(default)]
    pub suite_digest: Option<String>,

    pub image: Option<Image>,
    pub rocm: Option<String>,
    pub profiler: Option<String>,
    pub driver: Option<String>,
    /// The job's GPUs; for `setup`, all that were assigned to the run.
    pub gpus: Vec<Gpu>,
    /// How many GPUs of the job's architecture the run had.
    #[serde(default)]
    pub gpus_available: Option<usize>,
    /// Why the job was found not to apply, and so did not run.
    #[serde(default)]
    pub skipped: Option<String>,
    pub source_digest: Option<String>,

    /// Why the job did not run to its end, or did not leave its evidence.
    pub fault: Option<Fault>,
    /// For `setup`: why no GPU was assigned.
    pub no_gpus: Option<String>,
    /// Of all its steps.
    pub seconds: f64,
    #[serde(default)]
    pub steps: Vec<StepRecord>,
    #[serde(default)]
    pub exit_control: Option<ExitControl>,
    #[serde(default)]
    pub baseline: Option<BaselineRecord>,
    /// For `setup`: what `prepare` left is what the target's jobs start from.
    #[serde(default)]
    pub prepared: bool,
    /// The artifacts that are as the job found them.
    #[serde(default)]
    pub inherited: Vec<String>,
    /// Source files that a gate changed or deleted; `None` if they were not compared.
    pub changed: Option<Vec<String>>,
    #[serde(default)]
    pub witness: Option<Witness>,
    /// The files from which a secret was struck.
    #[serde(default)]
    pub struck: Vec<String>,
    #[serde(default)]
    pub unmasked: Option<Unmasked>,
    pub warnings: Vec<String>,
    /// For each earlier attempt, its red checks' messages by name.
    pub attempts: Vec<BTreeMap<String, String>>,

    /// Schema 1 had these in place of `steps`. They are still written, for programs that read them.
    #[serde(flatten)]
    pub summary: super::schema_1::StepSummary,
    /// The SHA-256 of every other file in the job's folder.
    pub files: BTreeMap<String, String>,
}

impl Record {
    pub fn new(job: &Job, evidence: Provenance) -> Self {
        Self {
            schema: SCHEMA,
            id: job.id.clone(),
            evidence,
            work: StoredWork::of(&job.work),
            suite_digest: Some(job.suite_digest.to_string()),
            prepared: false,
            inherited: Vec::new(),
            image: None,
            rocm: None,
            profiler: None,
            driver: None,
            gpus: Vec::new(),
            gpus_available: None,
            skipped: None,
            source_digest: None,
            fault: None,
            no_gpus: None,
            seconds: 0.0,
            steps: Vec::new(),
            exit_control: None,
            baseline: None,
            changed: None,
            witness: None,
            struck: Vec::new(),
            unmasked: None,
            warnings: Vec::new(),
            attempts: Vec::new(),
            summary: Default::default(),
            files: BTreeMap::new(),
        }
    }

    pub fn step(&self, role: Role) -> Option<&StepRecord> {
        self.steps.iter().find(|step| step.role == role)
    }

    /// The step that ran the job's own command; for `setup`, the one that looked at the target.
    pub fn main(&self) -> Option<&StepRecord> {
        self.step(if self.id.is_setup() { Role::Inspect } else { Role::Main })
    }

    pub fn ending(&self, role: Role) -> Option<Ending> {
        self.step(role)?.ending
    }

    /// A file of the main step.
    pub fn file(&self, kind: FileKind) -> Option<&str> {
        self.main()?.file(kind)
    }

    /// It was stored by a release that ran no control for `exit` or `unchanged`.
    pub fn predates_controls(&self) -> bool {
        self.schema == 1
    }
}
