//! Defines `job.json`, which says what a job ran, where, and how each of its steps ended. `execute`
//! fills it in, and `check` judges from it.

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
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Provenance {
    #[default]
    Live,
    Recorded,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Image {
    /// Its name.
    pub name: String,
    /// Its id.
    pub id: String,
    /// `REPOSITORY@sha256:…`, by which anyone can pull it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Whether `--runtime host` took the image on trust.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub declared: bool,
}

impl Image {
    pub fn new(name: &str, id: &str) -> Self {
        Self { name: name.into(), id: id.into(), digest: None, declared: false }
    }

    pub fn declared(name: &str) -> Self {
        Self { declared: true, ..Self::new(name, "not verified") }
    }
}

/// How a command that must fail ended on the job's target, when it was run as the job is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExitControl {
    Ended(Ending),
    /// In the run at this time, which had the same image, engine and settings.
    EndedEarlier {
        ending: Ending,
        time: String,
    },
    NotRun(Fault),
}

/// How the evidence was judged before secrets were redacted from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unmasked {
    /// The suite that judged it.
    pub suite_digest: String,
    /// The checks that failed.
    pub failed: Vec<String>,
}

/// The job that took turns with a probe. Its steps are among the probe's.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BaselineRecord {
    /// The baseline's job.
    pub id: JobId,
    /// Its image.
    pub image: Option<Image>,
    /// What it ran.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub work: StoredWork,
    /// Why the rounds did not start, or broke off.
    pub fault: Option<Fault>,
}

/// What a job was given to run on, as its target's `setup` found it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TargetRecord {
    /// The target's image.
    pub image: Option<Image>,
    /// The target's ROCm version.
    pub rocm: Option<String>,
    /// The target's profiler version.
    pub profiler: Option<String>,
    #[cfg_attr(test, schemars(skip))]
    pub exit_control: Option<ExitControl>,
    /// With no container, the variables of ROCm that the job took from the runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub inherited_env: Option<crate::inventory::Packages>,
}

/// The machine that a job ran on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RunnerRecord {
    /// The machine's host name.
    #[serde(default, rename = "runner", skip_serializing_if = "Option::is_none")]
    pub host_name: Option<String>,
    /// The render nodes of the GPUs that failed a health check in any attempt of the job.
    #[serde(default, rename = "withdrawn_gpus", skip_serializing_if = "Vec::is_empty")]
    pub withdrawn: Vec<String>,
    /// The amdgpu driver's version.
    pub driver: Option<String>,
    /// Linux's release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
    /// The version of each part of the GPUs' firmware.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub firmware: BTreeMap<String, String>,
    /// The job's GPUs; for `setup`, all that were assigned to the run.
    pub gpus: Vec<Gpu>,
    /// How many GPUs of the job's architecture the run had.
    #[cfg_attr(test, schemars(skip))]
    pub gpus_available: Option<usize>,
    /// For `setup`: why no GPU was assigned.
    #[cfg_attr(test, schemars(skip))]
    pub no_gpus: Option<String>,
}

/// What redacting secrets did to a job's evidence.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Redaction {
    /// The files that held a secret.
    #[serde(default, rename = "struck")]
    pub files: Vec<String>,
    pub unmasked: Option<Unmasked>,
}

/// What a job's evidence was made from. A check asks this whether it can trust the evidence.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobInputs {
    /// Whether it ran, or its recording was judged.
    pub evidence: Provenance,
    /// Its command, environment and container settings.
    #[cfg_attr(test, schemars(with = "serde_json::Value"))]
    pub work: StoredWork,
    #[cfg_attr(test, schemars(skip))]
    pub suite_digest: Option<String>,
    /// The digest of the source that it got.
    pub source_digest: Option<String>,
}

/// One job. What each of its commands did is in that step's own record.
///
/// The groups are flattened, so `job.json` has all their fields at its top level.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Record {
    /// The format's version.
    pub schema: u32,
    /// The job.
    pub id: JobId,
    #[serde(flatten)]
    pub inputs: JobInputs,
    #[serde(flatten)]
    pub target: TargetRecord,
    #[serde(flatten)]
    pub runner: RunnerRecord,
    /// Why the job was found not to apply, and so did not run.
    pub skipped: Option<String>,
    /// Why the job did not run to its end, or did not leave its evidence.
    pub fault: Option<Fault>,
    /// The time that all its commands took.
    pub seconds: f64,
    /// Each command that it ran.
    #[serde(default)]
    pub steps: Vec<StepRecord>,
    /// The job that it was compared with.
    pub baseline: Option<BaselineRecord>,
    #[serde(flatten)]
    #[cfg_attr(test, schemars(skip))]
    pub redaction: Redaction,
    /// Its warnings.
    pub warnings: Vec<String>,
    /// For each earlier attempt, its red checks' messages by name.
    #[cfg_attr(test, schemars(skip))]
    pub attempts: Vec<BTreeMap<String, String>>,
    /// The SHA-256 of every other file in the job's folder.
    pub files: BTreeMap<String, String>,
}

impl Record {
    pub fn new(job: &Job, evidence: Provenance) -> Self {
        Self {
            schema: SCHEMA,
            id: job.id.clone(),
            inputs: JobInputs {
                evidence,
                work: StoredWork::of(&job.work),
                suite_digest: Some(job.suite_digest.to_string()),
                source_digest: None,
            },
            target: TargetRecord::default(),
            runner: RunnerRecord::default(),
            skipped: None,
            fault: None,
            seconds: 0.0,
            steps: Vec::new(),
            baseline: None,
            redaction: Redaction::default(),
            warnings: Vec::new(),
            attempts: Vec::new(),
            files: BTreeMap::new(),
        }
    }

    pub fn step(&self, role: Role) -> Option<&StepRecord> {
        self.steps.iter().find(|step| step.role == role)
    }

    /// The step that ran the job's own command; for `setup`, the one that looked at the target.
    pub fn main_role(&self) -> Role {
        if self.id.is_setup() { Role::Inspect } else { Role::Main }
    }

    pub fn main(&self) -> Option<&StepRecord> {
        self.step(self.main_role())
    }

    /// The time that its steps spent on making, reading and removing their sandboxes.
    pub fn overhead(&self) -> f64 {
        crate::text::rounded(self.steps.iter().fold(0.0, |sum, step| sum + step.overhead), 3)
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

    /// Whether the run asked HIP, the profiler and the test runners for all that checks now need.
    /// Where it did not, that evidence is not missed.
    pub fn asked_for_full_evidence(&self) -> bool {
        self.schema >= 3 && self.inputs.evidence == Provenance::Live
    }
}
