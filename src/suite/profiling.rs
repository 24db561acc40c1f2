//! The types of what a probe asks of the profiler, from which `profiler/` builds a command line.
//! Doc comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::{Iterations, Pattern, Time};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TraceFormat {
    Csv,
    Rocpd,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Counters {
    /// The counters to collect.
    pub pmc: Passes,
    /// Only kernels whose name matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernels: Option<Pattern>,
    /// Only these launches of each kernel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<Iterations>,
}

/// `[A, B]` collects both counters in one pass, and `[[A], [B]]` runs the workload twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "write [A, B] for one pass, or [[A], [B]] for several")]
pub enum Passes {
    One(Vec<String>),
    Several(Vec<Vec<String>>),
}

impl Passes {
    pub fn each(&self) -> &[Vec<String>] {
        match self {
            Self::One(names) => std::slice::from_ref(names),
            Self::Several(passes) => passes,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ThreadTrace {
    /// Only kernels whose name matches.
    pub kernels: Option<Pattern>,
    /// Only these launches of each kernel; the first by default.
    pub iterations: Option<Iterations>,
    /// The profiler's resource mode.
    pub resource_mode: Option<ResourceMode>,
    /// The folder that holds the decoder library, where the job runs.
    pub library_path: Option<String>,
}

impl ThreadTrace {
    pub fn launches(&self) -> Iterations {
        self.iterations.clone().unwrap_or(Iterations::only(1))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum ResourceMode {
    Default,
    Hsa,
    CodeObject,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Attach {
    /// How long the workload runs alone first.
    pub after: Time,
    /// How long the profiler stays attached.
    pub duration: Time,
}
