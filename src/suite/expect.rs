//! What a suite expects of a job. Doc comments here become the JSON Schema's descriptions.

use schemars::JsonSchema;
use serde::Deserialize;

use super::model::Map;
use super::shapes::{Bounds, Count, Sought};
use super::values::{Pattern, WorkPath};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ProbeExpect {
    /// Dispatches inside the region.
    pub dispatches: Option<Count>,
    /// Ranges that match the region.
    pub ranges: Option<Count>,
    /// Processes that dispatched a kernel.
    pub processes: Option<Count>,
    pub kernels: Map<KernelExpect>,
    /// The range of each counter's values.
    pub counters: Map<Bounds<f64>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KernelExpect {
    /// Searched for in each kernel's name.
    #[serde(rename = "match")]
    pub pattern: Pattern,
    pub inside: Option<Count>,
    pub outside: Option<Count>,
    /// It must never run. The value is an example name that `match` would catch.
    pub absent: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GateExpect {
    /// A JUnit report that the gate writes; its cases join ours.
    pub junit: Option<JunitExpect>,
    /// The first kernel report on stdout has a scoped header.
    pub header: Option<HeaderExpect>,
    /// Stdout and stderr together.
    pub output: Option<OutputExpect>,
    /// Whole flags in a help text.
    pub flags: Option<FlagsExpect>,
    /// Files that this job writes, none of them empty. A glob must match at least one.
    pub files: Option<Vec<WorkPath>>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JunitExpect {
    pub path: WorkPath,
    /// 1 by default.
    pub min_passed: Option<usize>,
    /// No limit by default.
    pub max_skipped: Option<usize>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HeaderExpect {
    pub region: String,
    /// Every dispatch is expected inside the region.
    #[serde(default)]
    pub all_inside: bool,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutputExpect {
    pub matches: Vec<Sought>,
    pub lacks: Vec<Sought>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FlagsExpect {
    pub has: Vec<String>,
    pub lacks: Vec<String>,
}
