//! `job.json`. Stored runs outlive releases, so a new field needs a default.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::host::Gpu;
use crate::outcome::Fault;
use crate::suite::Work;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    #[default]
    Live,
    Recorded,
}

/// How a command ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Code(i64),
    Timeout,
    OutOfMemory,
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code @ 129..=192) => write!(f, "exit {code} (signal {})", code - 128),
            Self::Code(code) => write!(f, "exit {code}"),
            Self::Timeout => f.write_str("a timeout"),
            Self::OutOfMemory => f.write_str("a kill for running out of memory"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub name: String,
    pub id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub schema: u32,
    /// `TARGET/JOB`.
    pub id: String,
    pub evidence: Source,
    pub work: Work,

    pub image: Option<Image>,
    pub rocm: Option<String>,
    pub profiler: Option<String>,
    pub driver: Option<String>,
    /// The job's GPUs; for `setup`, all that were assigned to the run.
    pub gpus: Vec<Gpu>,
    pub source_digest: Option<String>,

    /// Why the job did not run to its end, or did not leave its evidence.
    pub fault: Option<Fault>,
    /// For `setup`: why no GPU was assigned.
    pub no_gpus: Option<String>,
    pub ending: Option<Ending>,
    pub seconds: f64,
    /// How a failed probe ended when it was run again without the profiler.
    pub unprofiled: Option<Ending>,
    /// How each canary's run ended, in the order of `work.canaries`.
    pub canaries: Vec<Ending>,
    /// Source files that a gate changed or deleted; `None` if they were not compared.
    pub changed: Option<Vec<String>>,
    /// Logs that passed their cap, and so lack their middle.
    pub capped: Vec<String>,
    pub warnings: Vec<String>,
    /// For each earlier attempt, its red checks' messages by name.
    pub attempts: Vec<BTreeMap<String, String>>,
    /// The SHA-256 of every other file in the job's folder.
    pub files: BTreeMap<String, String>,
}

impl Record {
    pub fn new(id: String, evidence: Source, work: Work) -> Self {
        Self {
            schema: 1,
            id,
            evidence,
            work,
            image: None,
            rocm: None,
            profiler: None,
            driver: None,
            gpus: Vec::new(),
            source_digest: None,
            fault: None,
            no_gpus: None,
            ending: None,
            seconds: 0.0,
            unprofiled: None,
            canaries: Vec::new(),
            changed: None,
            capped: Vec::new(),
            warnings: Vec::new(),
            attempts: Vec::new(),
            files: BTreeMap::new(),
        }
    }
}
